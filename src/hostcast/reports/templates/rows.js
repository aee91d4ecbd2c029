// The embedded data as one object for each row, and the filters on them, which are kept in the URL's fragment.
const data = JSON.parse(getElement("data").textContent);
const columnsByField = { ...data.table, ...data.extras };
const PLAN_FIELDS = "priority predicted_mag best_time_utc min_airmass observable_hours moon_separation_deg";
const OUTPUT_FIELDS = "name ra dec position best_class best_type p_sn status host_status host_id redshift_used log_mass log_sfr offset_arcsec flags date first_mjd mag type";
const hasValues = (field) => columnsByField[field]?.some((value) => value !== null && value !== "");
// Other tables may have a user's own column of one of the plan's names.
const isPlan = PLAN_FIELDS.split(" ").every((field) => field in data.table);
const copiedFields = `${OUTPUT_FIELDS} ${isPlan ? PLAN_FIELDS : ""}`.split(" ").filter(hasValues);
const availableFields = new Set(["name", "chance", "label", ...copiedFields, ...(hasValues("first_mjd") ? ["age"] : [])]);
const RANGE_TITLES = {
  ra: "RA, degrees", dec: "Declination", age: "Age, days", date: "Date", mag: "Magnitude", redshift_used: "Redshift",
  log_mass: "Host log mass", log_sfr: "Host log SFR", offset_arcsec: "Offset, ″", p_sn: "Chance of a supernova", min_airmass: "Airmass",
};
const SORT_TITLES = { priority: "Priority", chance: "Chance", name: "Name", best_time_utc: "Best time", ...RANGE_TITLES };
const classes = data.classes.map((entry, index) => ({ ...entry, color: getColor(index) }));
const types = data.types.map((entry) => ({ ...entry, color: TYPE_COLORS[entry.name] }));
const otherTypes = types.filter(({ name }) => name !== "SN");
const classOptions = [...classes, ...(data.table.p_cc ? [{ name: "CC", column: "p_cc" }] : []), ...(otherTypes.length ? types : [])];
const plannedClass = [...classOptions, ...types].find(({ column }) => column === data.plannedColumn);
const defaultAgeMjd = data.ageMjd ?? convertToMjd(Date.now());
const rows = createRows();

function createRows() {
  const countsByName = new Map();
  return data.table.best_class.map((bestClass, id) => {
    const row = { id, name: null, position: null };
    for (const field of copiedFields) row[field] = columnsByField[field][id];
    for (const field of isPlan ? PLAN_FIELDS.split(" ") : []) if (field !== "best_time_utc" && typeof row[field] === "string") row[field] = Number(row[field]);
    if (isPlan) row.mag = row.predicted_mag ?? row.mag;
    row.likeliest = otherTypes.find(({ name }) => name === row.best_type) ?? classes.find(({ name }) => name.toLowerCase() === bestClass?.toLowerCase());
    row.label = row.likeliest?.name ?? bestClass;
    row.color = row.likeliest?.color ?? getColor(-1);
    row.occurrence = (countsByName.get(row.name ?? "") ?? 0) + 1;
    countsByName.set(row.name ?? "", row.occurrence);
    row.searchText = [row.name, row.host_id, row.type, row.flags, data.table.internal_names?.[id]].join(" ").toLowerCase();
    return row;
  });
}

const getState = () => new URLSearchParams(location.hash.slice(1));

// Returns the current fragment with the changes applied. A key whose value is empty is removed.
function buildFragment(changes) {
  const state = getState();
  for (const [key, value] of Object.entries(changes)) value === "" ? state.delete(key) : state.set(key, value);
  return `#${state}`;
}

const getChosenClass = (state) => classOptions.find(({ name }) => name === state.get("class"));
const getFilterFragment = () => buildFragment({ open: "", occurrence: "" });

function listSegments(row, entries) {
  return entries.map((entry) => ({ ...entry, probability: data.table[entry.column][row.id] }));
}

// As `hostcast select` computes it: only a supernova class is multiplied by p_sn.
function computeChance(row, entry) {
  const probability = entry ? data.table[entry.column][row.id] : null;
  return probability === null ? null : probability * (types.includes(entry) ? 1 : (row.p_sn ?? 1));
}

function isLikeliest(row, entry) {
  if (entry.name === "SN") return row.best_type === "SN";
  return entry.name === "CC" ? data.table.p_cc[row.id] > 0.5 && !otherTypes.includes(row.likeliest) : row.likeliest === entry;
}

// Sets the fields that depend on the state. An age is at the end of the chosen day in UTC, as in `hostcast select`.
function updateDerivedFields(state) {
  const chosenClass = getChosenClass(state);
  const ageMjd = convertToMjd(Date.parse(state.get("age_date"))) + 1 || defaultAgeMjd;
  for (const row of rows) {
    row.chance = computeChance(row, chosenClass ?? plannedClass ?? row.likeliest);
    row.age = row.first_mjd && row.first_mjd < ageMjd + 0.5 ? Math.max(ageMjd - row.first_mjd, 0) : null;
  }
}

function createRangePredicate(field, low, high) {
  const isAboveLow = (row) => !low || row[field] >= low, isBelowHigh = (row) => !high || row[field] <= high;
  const wrapsThroughZero = field === "ra" && low && high && Number(low) > Number(high);
  return (row) => (row[field] ?? null) !== null && (wrapsThroughZero ? isAboveLow(row) || isBelowHigh(row) : isAboveLow(row) && isBelowHigh(row));
}

// A class alone keeps the rows that it is likeliest for; with a minimum chance, every row that reaches it.
function filterRows(state) {
  updateDerivedFields(state);
  const chosenClass = getChosenClass(state), minChance = Number(state.get("p")), hostStatus = state.get("host_status");
  const query = (state.get("q") ?? "").trim().toLowerCase().replace(/^(sn|at) ?(?=\d{4})/, "");
  const predicates = [(row) => row.searchText.includes(query)];
  if (minChance) predicates.push((row) => row.chance >= minChance);
  else if (chosenClass) predicates.push((row) => isLikeliest(row, chosenClass));
  if (hostStatus) predicates.push((row) => row.host_status === hostStatus);
  for (const field of Object.keys(RANGE_TITLES)) {
    const [low, high] = ["min", "max"].map((bound) => state.get(`${field}_${bound}`));
    if (low || high) predicates.push(createRangePredicate(field, low, high));
  }
  return rows.filter((row) => predicates.every((predicate) => predicate(row)));
}

// The sort key is a field, after a minus sign for descending order. Missing values go last.
function sortRows(unsortedRows, sortKey) {
  const field = sortKey.replace(/^-/, ""), sign = sortKey === field ? 1 : -1, isMissing = (row) => (row[field] ?? null) === null;
  if (!field) return unsortedRows;
  return unsortedRows.toSorted((first, second) =>
    isMissing(first) - isMissing(second) || sign * ((first[field] > second[field]) - (first[field] < second[field])));
}

// Writes every column of the output, and not only those of the table.
function formatCsv(exportedRows) {
  const formula = new RegExp(`^(?:${data.formula})`), columns = Object.values(data.table);
  const formatCell = (value) => (typeof value === "string" ? `"${formula.test(value) ? "'" : ""}${value.replaceAll('"', '""')}"` : (value ?? ""));
  const lines = [Object.keys(data.table), ...exportedRows.map(({ id }) => columns.map((column) => column[id]))];
  return lines.map((line) => `${line.map(formatCell).join(",")}\n`).join("");
}
