// The controls, the table and the selection, and the start of the page.
const form = getElement("filters"), narrowScreen = matchMedia("(max-width: 700px)");
const MAX_TRACK_COUNT = COLORS.length, SCROLLBAR_WIDTH = 18;
// The selection is kept apart from the table, which holds only the rows that pass the filters.
const selectedIds = new Set();
const selectAllCheckbox = createElement("input", { type: "checkbox", ariaLabel: "Select all shown", onchange: ({ target }) => setSelected(visibleRows, target.checked) });
let visibleRows = rows, renderedFilterFragment = null, renderedWidth = innerWidth;

function buildControls() {
  const hostStatuses = [...new Set(rows.map((row) => row.host_status).filter(Boolean))].toSorted();
  form.class.append(...classOptions.map(({ name }) => new Option(name)));
  form.host_status.append(...hostStatuses.map((status) => new Option(status.replaceAll("_", " "), status)));
  form.sort.append(new Option("as listed", ""));
  for (const [field, title] of Object.entries(SORT_TITLES).filter(([field]) => availableFields.has(field))) {
    form.sort.append(new Option(`${title} ↓`, `-${field}`), new Option(`${title} ↑`, field));
    if (!(field in RANGE_TITLES)) continue;
    const type = field === "date" ? "date" : "number";
    const inputs = ["min", "max"].map((bound) =>
      createElement("input", { type, step: "any", name: `${field}_${bound}`, placeholder: bound, ariaLabel: `${title}, ${bound}` }));
    getElement("ranges").append(createElement("fieldset", {}, createElement("legend", {}, title), ...inputs));
  }
  getElement("age-date").hidden = !availableFields.has("age");
  form.age_date.defaultValue = formatMjd(defaultAgeMjd).slice(0, 10);
  getElement("legend").append(...createLegend([...classes, ...otherTypes]));
  getElement("night").hidden = !data.night;
  for (const term of document.querySelectorAll("#glossary [data-field]")) term.hidden = !availableFields.has(term.dataset.field);
}

// On a narrow screen, the values of the hidden columns go under the name.
function createNameCell(cell) {
  const row = cell.getData(), button = createElement("button", { className: "open", onclick: () => openDetail(row) }, row.name || "(no name)");
  const planNotes = isPlan ? [`${row.best_time_utc?.slice(11, 16)} UTC`, row.mag && `mag ${row.mag.toFixed(1)}`] : [row.date];
  const notes = [row.type, ...planNotes, row.age !== null && `${row.age.toFixed(0)} d`, formatFlags(row)].filter(Boolean);
  const spans = notes.flatMap((note, index) => [index ? " · " : "", createElement("span", {}, note)]);
  return createElement("div", {}, button, narrowScreen.matches ? createElement("small", {}, ...spans) : "");
}

// With the probabilities of the other types, the classes share p_sn, so that the bar adds up to 1.
function createProbabilityCell(cell) {
  const row = cell.getData();
  if (row.status !== "ok") return createElement("span", {}, data.table.message?.[row.id] ?? row.status ?? "");
  if (!otherTypes.length) return createStackedBar(listSegments(row, classes));
  return createStackedBar([...classes, ...otherTypes].map((entry) => ({ ...entry, probability: computeChance(row, entry) })));
}

function createCheckbox(cell) {
  const row = cell.getData(), onchange = ({ target }) => setSelected([row], target.checked);
  return createElement("input", { type: "checkbox", ariaLabel: `Select ${row.name ?? "row"}`, checked: selectedIds.has(row.id), onchange });
}

// Each column has a rank. A narrow screen shows only rank 0, and a wider one as many further ranks as fit.
function listColumns() {
  const isNarrow = narrowScreen.matches;
  const defineNumber = (title, field, digits, rank, minWidth = 62) =>
    ({ title, field, rank, minWidth, hozAlign: "right", formatter: (cell) => cell.getValue()?.toFixed(digits).replace(/^-(?=[0.]+$)/, "") ?? "" });
  const defineText = (title, field, rank, minWidth, formatText = (row) => row[field] ?? "") =>
    ({ title, field, rank, minWidth, cssClass: "wrapped", formatter: (cell) => createElement("span", {}, formatText(cell.getData())) });
  const nameLength = rows.reduce((length, row) => Math.max(length, row.name?.length ?? 0), 12);
  return [
    { formatter: createCheckbox, titleFormatter: () => selectAllCheckbox, width: 32, minWidth: 32, rank: 0 },
    { title: "Name", field: "name", formatter: createNameCell, cssClass: "wrapped", minWidth: Math.min(16 + 9 * nameLength, 178), widthGrow: 4, rank: 0 },
    defineNumber("Priority", "priority", 3, 1, 74),
    defineText("Date", "date", isPlan ? 12 : 1, 96),
    defineNumber("Age", "age", 1, 2),
    { title: "Class", field: "label", minWidth: 52, rank: 0 },
    { title: isNarrow ? "" : "Probabilities", formatter: createProbabilityCell, cssClass: isNarrow ? "" : "wrapped", minWidth: isNarrow ? 40 : 110, widthGrow: isNarrow ? 1 : 3, rank: 0 },
    defineNumber("Chance", "chance", 2, 0, isNarrow ? 68 : 92),
    defineNumber("P(SN)", "p_sn", 2, 4), defineNumber("Mag", "mag", 1, 2, 56),
    defineText("UTC", "best_time_utc", 2, 58, (row) => row.best_time_utc?.slice(11, 16) ?? ""),
    defineNumber("Airmass", "min_airmass", 2, 3, 78), defineNumber("Hours", "observable_hours", 1, 5), defineNumber("Moon", "moon_separation_deg", 0, 6),
    defineNumber("Dec", "dec", 1, 7, 56), defineNumber("z", "redshift_used", 3, 5, 56),
    defineNumber("log M", "log_mass", 1, 9, 66), defineNumber("log SFR", "log_sfr", 1, 11, 78),
    { title: "Host", field: "host_id", minWidth: 110, widthGrow: 3, rank: 8 },
    defineText(data.table.name_prefix ? "TNS type" : "Given type", "type", 1, 90),
    { ...defineText("Flags", "flags", 3, 150, formatFlags), widthGrow: 4 },
  ].filter(({ field }) => !field || availableFields.has(field));
}

function selectFittingColumns() {
  const columns = listColumns();
  let remainingWidth = narrowScreen.matches ? 0 : getElement("table").clientWidth - SCROLLBAR_WIDTH;
  const fittingColumns = columns.toSorted((first, second) => first.rank - second.rank).filter(({ rank, minWidth }) => (remainingWidth -= minWidth) >= 0 || !rank);
  return columns.filter((column) => fittingColumns.includes(column)).map(({ rank, ...definition }) => definition);
}

function renderColumns() {
  table.setColumns(selectFittingColumns());
  renderRows();
  if (detailRow) renderDetailCharts(detailRow);
}

// The selected rows, shown or not, in the order of the table; with none, the rows shown.
function listExportedRows() {
  return selectedIds.size ? sortRows(rows.filter(({ id }) => selectedIds.has(id)), getState().get("sort") ?? "") : visibleRows;
}

function setSelected(changedRows, isSelected) {
  for (const { id } of changedRows) isSelected ? selectedIds.add(id) : selectedIds.delete(id);
  renderSelection();
}

function renderSelection() {
  const visibleSelectedCount = visibleRows.filter(({ id }) => selectedIds.has(id)).length;
  selectAllCheckbox.checked = visibleSelectedCount > 0 && visibleSelectedCount === visibleRows.length;
  selectAllCheckbox.indeterminate = visibleSelectedCount > 0 && !selectAllCheckbox.checked;
  for (const rowElement of document.querySelectorAll(".tabulator-row[data-id]")) formatRowElement(rowElement);
  const rowCount = (selectedIds.size || visibleRows.length).toLocaleString("en");
  getElement("download").textContent = `Download CSV (${rowCount} ${selectedIds.size ? "ticked" : "shown"})`;
  getElement("clear-selection").hidden = !selectedIds.size;
  if (!data.night) return;
  const tracks = drawAirmassChart(getElement("airmass"), data.night, listExportedRows().slice(0, MAX_TRACK_COUNT), 220);
  getElement("tracks").replaceChildren(...createLegend(tracks));
}

function formatRowElement(rowElement) {
  const isSelected = selectedIds.has(Number(rowElement.dataset.id));
  rowElement.classList.toggle("selected", isSelected);
  rowElement.querySelector("input").checked = isSelected;
}

function renderRows() {
  const state = getState(), sortKey = state.get("sort") ?? "";
  for (const input of form.querySelectorAll("[name]")) if (input !== document.activeElement) input.value = state.get(input.name) ?? input.defaultValue ?? "";
  renderedFilterFragment = getFilterFragment();
  visibleRows = sortRows(filterRows(state), sortKey);
  table.replaceData(visibleRows);
  for (const column of table.getColumns()) {
    column.getElement().ariaSort = { [column.getField()]: "ascending", [`-${column.getField()}`]: "descending" }[sortKey] ?? "none";
  }
  const chanceClass = getChosenClass(state) ?? plannedClass;
  table.getColumn("chance").getElement().querySelector(".tabulator-col-title").textContent = chanceClass ? `P(${chanceClass.name})` : "Chance";
  getElement("count").textContent = `${visibleRows.length.toLocaleString("en")} of ${formatCount(rows.length, "transient")}`;
  drawSky(getElement("sky"), visibleRows.filter((row) => row.position));
  renderSelection();
}

function applyChanges(changes) {
  history.replaceState(null, "", buildFragment(changes));
  renderRows();
}

// Opening or closing a detail changes no filter, and the table then keeps its scroll position and focus.
function restoreState() {
  if (getFilterFragment() !== renderedFilterFragment) {
    if ([...getElement("more").querySelectorAll("[name]")].some(({ name }) => getState().has(name))) getElement("more").open = true;
    renderRows();
  }
  synchronizeDetail();
}

function downloadCsv() {
  const file = new Blob([formatCsv(listExportedRows())], { type: "text/csv" });
  createElement("a", { href: URL.createObjectURL(file), download: "hostcast.csv" }).click();
}

function openNearestOnSky({ target: canvas, offsetX, offsetY }) {
  const scale = canvas.width / canvas.clientWidth;
  const computeDistance = (row) => {
    const [x, y] = projectPosition(canvas, row.ra, row.dec);
    return row.position ? Math.hypot(x - offsetX * scale, y - offsetY * scale) : Infinity;
  };
  const nearest = visibleRows.reduce((best, row) => (computeDistance(row) < computeDistance(best) ? row : best), visibleRows[0]);
  if (nearest && computeDistance(nearest) < 20) openDetail(nearest);
}

buildControls();
const table = new Tabulator("#table", {
  columns: selectFittingColumns(), columnDefaults: { headerSort: false, resizable: false }, data: [], maxHeight: "75vh",
  layout: "fitColumns", placeholder: "No transients", keybindings: false, selectableRows: false,
  rowFormatter: (row) => {
    row.getElement().dataset.id = row.getData().id;
    formatRowElement(row.getElement());
  },
});
table.on("tableBuilt", restoreState);
// Rows that were drawn earlier come back from Tabulator's cache with the selection that they had then.
table.on("scrollVertical", () => requestAnimationFrame(() => document.querySelectorAll(".tabulator-row[data-id]").forEach(formatRowElement)));
table.on("headerClick", (_, column) => {
  const field = column.getField();
  if (field in SORT_TITLES) applyChanges({ sort: getState().get("sort") === `-${field}` ? field : `-${field}` });
});
form.oninput = ({ target }) => applyChanges({ [target.name]: target.value });
form.onsubmit = (event) => event.preventDefault();
getElement("clear-filters").onclick = () => {
  document.activeElement.closest("input, select")?.blur();
  applyChanges(Object.fromEntries(getState().keys().map((key) => [key, ""])));
};
getElement("clear-selection").onclick = () => setSelected(rows, false);
getElement("download").onclick = downloadCsv;
getElement("sky").onclick = openNearestOnSky;
getElement("detail-copy").onclick = copyPosition;
getElement("more").open = !data.night && innerWidth > 700 && innerHeight > 1000;
detailDialog.onclose = handleDetailClose;
window.onpopstate = restoreState;
// A phone's keyboard and address bar change only the height, which needs no new layout.
window.onresize = () => {
  if (innerWidth === renderedWidth) return;
  renderedWidth = innerWidth;
  renderColumns();
};
if (data.scorecard) renderScorecard(data.scorecard);
