// The light curve and the airmass chart. Both are drawn at the width of their SVG, so that text keeps its size.
const BAND_COLORS = { u: "#7b3fb5", B: "#2456c7", g: "#009e73", c: "#12a5c2", V: "#7a7a00", w: "#555555", r: "#d0261c", o: "#e69f00", i: "#a65400", z: "#cc79a7", y: "#1c2430" };
const CHART_MARGIN = { left: 50, right: 10, top: 8, bottom: 36 };
const MJD_OF_1970 = 40587, MILLISECONDS_PER_DAY = 864e5;
const convertToMjd = (milliseconds) => milliseconds / MILLISECONDS_PER_DAY + MJD_OF_1970;
const formatMjd = (mjd) => new Date(Math.round((mjd - MJD_OF_1970) * 86400) * 1000).toISOString();

// The multiples of the smallest round step that gives about tickCount of them.
function listTicks(low, high, tickCount) {
  const rawStep = (high - low) / tickCount, power = 10 ** Math.floor(Math.log10(rawStep));
  const step = power * [1, 2, 5, 10].find((factor) => power * factor >= rawStep);
  const firstIndex = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - firstIndex + 1 }, (_, index) => Number(((firstIndex + index) * step).toFixed(6)));
}

// Clears the SVG, draws axes whose y increases downwards, and returns the plot area with its scales.
function createAxes(svg, height, xAxis, yAxis) {
  const width = svg.clientWidth, { left, right, top, bottom } = CHART_MARGIN;
  const plotWidth = width - left - right, plotHeight = height - top - bottom;
  const createScale = ({ low, high }, length) => (value) => ((value - low) / (high - low)) * length;
  const scaleX = createScale(xAxis, plotWidth), scaleY = createScale(yAxis, plotHeight);
  const plot = createSvgElement("svg", { x: left, y: top, width: plotWidth, height: plotHeight });
  const gridPath = [...xAxis.ticks.map((x) => `M${left + scaleX(x)} ${top}v${plotHeight}`), ...yAxis.ticks.map((y) => `M${left} ${top + scaleY(y)}h${plotWidth}`)];
  const createLabel = (attributes, text) => createSvgElement("text", { "text-anchor": "middle", ...attributes }, text);
  svg.setAttribute("height", height);
  svg.replaceChildren(
    createSvgElement("path", { d: gridPath.join(""), stroke: "#d9dee6" }),
    ...xAxis.ticks.map((x) => createLabel({ x: left + scaleX(x), y: height - 21 }, (xAxis.formatTick ?? String)(x))),
    ...yAxis.ticks.map((y) => createLabel({ x: left - 4, y: top + scaleY(y) + 4, "text-anchor": "end" }, String(y))),
    createLabel({ x: left + plotWidth / 2, y: height - 5 }, xAxis.title),
    createLabel({ transform: `translate(12 ${top + plotHeight / 2}) rotate(-90)` }, yAxis.title),
    plot,
  );
  return { plot, scaleX, scaleY };
}

// Returns the legend entries of the bands. A point whose err is null is an upper limit.
function drawLightCurve(svg, curve, firstMjd, bandsByWavelength) {
  const days = curve.mjd.map((mjd) => mjd - firstMjd), paddingDays = 1 + 0.03 * (days.at(-1) - days[0]);
  const [xLow, xHigh] = [days[0] - paddingDays, days.at(-1) + paddingDays], [yLow, yHigh] = [Math.min(...curve.mag) - 0.3, Math.max(...curve.mag) + 0.3];
  const { plot, scaleX, scaleY } = createAxes(
    svg, 240,
    { low: xLow, high: xHigh, ticks: listTicks(xLow, xHigh, svg.clientWidth / 60), title: `days after first seen, on ${formatMjd(firstMjd).slice(0, 10)}` },
    { low: yLow, high: yHigh, ticks: listTicks(yLow, yHigh, 6), title: "AB magnitude" },
  );
  const describeBand = (nm) => ({ name: bandsByWavelength[nm] ?? `${nm} nm`, color: BAND_COLORS[bandsByWavelength[nm]] ?? "#586475" });
  curve.mag.forEach((mag, index) => {
    const x = scaleX(days[index]), y = scaleY(mag), error = curve.err[index], { name, color } = describeBand(curve.nm[index]);
    const tooltip = createSvgElement("title", {}, `MJD ${curve.mjd[index]}: ${name} ${error === null ? `> ${mag}` : `${mag} ± ${error}`}`);
    if (error === null) plot.append(createSvgElement("path", { class: "limit", d: `M${x - 4} ${y}h8l-4 7z`, stroke: color, fill: "none" }, tooltip));
    else plot.append(
      createSvgElement("path", { d: `M${x} ${scaleY(mag - error)}V${scaleY(mag + error)}`, stroke: color }),
      createSvgElement("circle", { cx: x, cy: y, r: 3, fill: color }, tooltip),
    );
  });
  return [...new Set(curve.nm)].toSorted((first, second) => first - second).map(describeBand);
}

// Returns the legend entries of the rows. The night has the zenith as a unit vector at each of its times.
function drawAirmassChart(svg, night, rows, height) {
  const [startMjd, endMjd] = [night.mjd[0], night.mjd.at(-1)], maxShownAirmass = Math.min(night.maxAirmass + 0.5, 6);
  const hourStep = Math.ceil((24 * (endMjd - startMjd) * 45) / svg.clientWidth);
  const hours = listTicks(24 * startMjd, 24 * endMjd, 24 * (endMjd - startMjd) + 1e-6).filter((hour) => hour % hourStep === 0);
  const { plot, scaleX, scaleY } = createAxes(
    svg, height,
    { low: startMjd, high: endMjd, ticks: hours.map((hour) => hour / 24), formatTick: (mjd) => formatMjd(mjd).slice(11, 13), title: "hour, UTC" },
    { low: 0.96, high: maxShownAirmass, ticks: listTicks(1, maxShownAirmass, 5), title: "airmass" },
  );
  const createTrack = (sinAltitudes, attributes) => {
    const points = sinAltitudes.map((sinAltitude, index) => `${scaleX(night.mjd[index])},${scaleY(1 / Math.max(sinAltitude, 0.05))}`);
    return createSvgElement("polyline", { points: points.join(" "), fill: "none", "stroke-width": 2, ...attributes });
  };
  const createTwilight = (fromMjd, toMjd) =>
    createSvgElement("rect", { x: scaleX(fromMjd), width: Math.max(scaleX(toMjd) - scaleX(fromMjd), 0), height: "100%", fill: "#e69f0030" });
  plot.append(
    createTwilight(startMjd, night.duskMjd), createTwilight(night.dawnMjd, endMjd),
    createSvgElement("path", { d: `M0 ${scaleY(night.maxAirmass)}H${scaleX(endMjd)}`, stroke: "#1c2430", "stroke-dasharray": "1 3" }),
    createTrack(night.moonAltitude.map((altitude) => Math.sin(altitude * RADIANS_PER_DEGREE)), { stroke: "#8593a6", "stroke-dasharray": "7 5" }),
  );
  return rows.map((row, index) => {
    const ra = row.ra * RADIANS_PER_DEGREE, dec = row.dec * RADIANS_PER_DEGREE, color = getColor(index);
    const sinAltitudes = night.zenith.map(([x, y, z]) => Math.cos(dec) * (x * Math.cos(ra) + y * Math.sin(ra)) + z * Math.sin(dec));
    plot.append(createTrack(sinAltitudes, { class: "track", stroke: color }));
    return { name: row.name ?? "(no name)", color };
  });
}
