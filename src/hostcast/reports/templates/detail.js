// The dialog of one transient. It has its own history entry, so that Back closes it.
const detailDialog = getElement("detail");
let detailRow = null;

function openDetail(row) {
  const isFirstOfItsName = row.name && row.occurrence === 1;
  history.pushState({ isDetail: true }, "", buildFragment({ open: row.name ?? "", occurrence: isFirstOfItsName ? "" : row.occurrence }));
  synchronizeDetail();
}

// Opens or closes the dialog to match the URL.
function synchronizeDetail() {
  const state = getState(), name = state.get("open") ?? "", occurrence = Number(state.get("occurrence") ?? (name ? 1 : 0));
  detailRow = rows.find((row) => (row.name ?? "") === name && row.occurrence === occurrence);
  if (!detailRow) return detailDialog.close();
  detailDialog.showModal();
  renderDetail(detailRow);
  detailDialog.scrollTop = 0;
}

function handleDetailClose() {
  if (!detailRow || detailDialog.open) return;
  detailRow = null;
  if (history.state?.isDetail) history.back();
  else history.replaceState(null, "", getFilterFragment());
}

function listFacts(row) {
  const firstType = data.table.first_type?.[row.id], firstLabel = firstType && firstType !== "SN" ? firstType : data.table.first_class?.[row.id];
  return [
    row.age !== null && `${row.age.toFixed(1)} days since first seen`,
    row.date,
    row.mag && `${row.predicted_mag ? "predicted magnitude" : "magnitude"} ${row.mag.toFixed(1)}`,
    row.type && `spectroscopic type ${row.type}`,
    firstLabel && `first predicted as ${firstLabel}`,
    row.flags && `flags: ${formatFlags(row)}`,
  ].filter(Boolean);
}

const formatFlags = (row) => (row.flags ?? "").replaceAll("_", " ").replaceAll(";", ", ");

function createLinks(row) {
  const tnsName = row.name?.match(/^(?:SN|AT|TDE|FRB)? ?(\d{4,8}[a-z]{1,4})$/i)?.[1];
  const urls = {
    TNS: tnsName ? `https://www.wis-tns.org/object/${tnsName}` : row.position && `https://www.wis-tns.org/search?ra=${row.ra}&decl=${row.dec}&radius=3&coords_unit=arcsec`,
    "Legacy Surveys": row.position && `https://www.legacysurvey.org/viewer?ra=${row.ra}&dec=${row.dec}&zoom=16&mark=${row.ra},${row.dec}`,
    "Pan-STARRS": row.position && `https://ps1images.stsci.edu/cgi-bin/ps1cutouts?pos=${row.ra}%2C${row.dec}`,
  };
  return Object.entries(urls).filter(([, href]) => href).map(([text, href]) => createElement("a", { href, target: "_blank", rel: "noopener" }, text));
}

function createImageButton(row) {
  const src = `https://www.legacysurvey.org/viewer/jpeg-cutout?ra=${row.ra}&dec=${row.dec}&layer=ls-dr10&pixscale=0.262&size=300`;
  const onclick = (event) => event.target.replaceWith(createElement("img", { alt: "The Legacy Surveys' image, if they have one", src }));
  return createElement("button", { onclick }, "Load the image from legacysurvey.org");
}

function createProbabilityRows(row, title, entries) {
  if (row.status !== "ok" || entries.length < 2) return [];
  const cells = listSegments(row, entries).flatMap((segment) =>
    [createElement("span", {}, segment.name), createStackedBar([segment]), createElement("span", {}, formatPercent(segment.probability))]);
  return [createElement("h3", {}, title), ...cells];
}

function renderDetailCharts(row) {
  const curve = data.extras.curve?.[row.id], hasCurve = Boolean(curve?.mjd?.length);
  getElement("detail-curve").hidden = !hasCurve;
  getElement("detail-night").hidden = !data.night;
  getElement("detail-sketch").hidden = !(data.extras.hosts && row.position);
  if (hasCurve) {
    const bands = drawLightCurve(getElement("detail-curve-chart"), curve, row.first_mjd ?? curve.mjd[0], data.bands);
    getElement("detail-bands").replaceChildren(...createLegend(bands));
  }
  if (data.night) {
    drawAirmassChart(getElement("detail-airmass"), data.night, [row], 170);
    getElement("detail-visibility").textContent = `Best at ${row.best_time_utc.slice(11, 16)} UTC, at airmass ${row.min_airmass.toFixed(2)}. ` +
      `Observable for ${row.observable_hours.toFixed(1)} h, and ${row.moon_separation_deg.toFixed(0)}° from the Moon, which is dashed.`;
  }
  drawHosts(getElement("detail-hosts"), data.extras.hosts?.[row.id] ?? []);
}

function renderDetail(row) {
  const paragraphs = (data.extras.explanation?.[row.id] ?? data.table.message?.[row.id] ?? "").split("\n\n");
  getElement("detail-name").textContent = row.name ?? "(no name)";
  getElement("detail-facts").textContent = listFacts(row).join(" · ");
  getElement("detail-coordinates").hidden = !row.position;
  getElement("detail-position").textContent = row.position ?? "";
  getElement("detail-degrees").textContent = row.position ? `${row.ra.toFixed(5)} ${row.dec.toFixed(5)}` : "";
  getElement("detail-copy").textContent = "Copy";
  getElement("detail-bars").replaceChildren(...createProbabilityRows(row, "Type", types), ...createProbabilityRows(row, "Class, if it is a supernova", classes));
  getElement("detail-explanation").replaceChildren(...[...paragraphs, data.table.fetch_message?.[row.id]].filter(Boolean).map((text) => createElement("p", {}, text)));
  getElement("detail-links").replaceChildren(...createLinks(row));
  getElement("detail-image").replaceChildren(row.position ? createImageButton(row) : "");
  renderDetailCharts(row);
}

// The selection remains for a manual copy where there is no Clipboard API, as on a page served over plain HTTP.
async function copyPosition({ target }) {
  getSelection().selectAllChildren(getElement("detail-position"));
  try {
    await navigator.clipboard.writeText(detailRow.position);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Selected";
  }
}
