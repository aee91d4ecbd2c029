// DOM construction, probability bars, the sky map and the host sketch. Text enters the page only as text nodes.
const COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7a7a00", "#555555"];
const TYPE_COLORS = { SN: "#8593a6", TDE: "#5b2d90", AGN: "#7a4a1e", star: "#1c2430", nova: "#b0185c" };
const RADIANS_PER_DEGREE = Math.PI / 180;
const getElement = (id) => document.getElementById(id);
const getColor = (index) => (index < 0 ? "#999999" : COLORS[index % COLORS.length]);
const formatPercent = (probability) => `${Math.round(100 * probability)}%`;
const formatCount = (count, singular, plural = `${singular}s`) => `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;

function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function createSvgElement(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Each entry has a name and a color.
function createLegend(entries) {
  return entries.map(({ name, color }) => createElement("span", {}, createElement("i", { style: `background:${color}` }), name));
}

// Each segment has a name, a color and a probability.
function createStackedBar(segments) {
  const label = segments.map(({ name, probability }) => `${name} ${formatPercent(probability)}`).join(", ");
  const spans = segments.map(({ probability, color }) => createElement("span", { style: `width:${100 * probability}%;background:${color}` }));
  return createElement("div", { className: "stack", role: "img", title: label, ariaLabel: label }, ...spans);
}

// Hammer's equal-area projection, with 12 h in the middle and east to the left.
function projectPosition(canvas, ra, dec) {
  const longitude = ((180 - ra) * RADIANS_PER_DEGREE) / 2, latitude = dec * RADIANS_PER_DEGREE;
  const scale = (canvas.width / 2 - 20) / Math.sqrt(1 + Math.cos(latitude) * Math.cos(longitude));
  return [
    canvas.width / 2 + scale * Math.cos(latitude) * Math.sin(longitude),
    canvas.height / 2 - (scale * Math.sin(latitude)) / 2,
  ];
}

function drawSky(canvas, rows) {
  const context = canvas.getContext("2d"), steps = [...Array(61).keys()];
  context.reset();
  Object.assign(context, { strokeStyle: "#d9dee6", fillStyle: "#586475", font: "20px system-ui" });
  for (let line = 0; line <= 6; line++) {
    for (const getPosition of [(step) => [60 * line, 3 * step - 90], (step) => [6 * step, 30 * line - 90]]) {
      context.beginPath();
      for (const step of steps) context.lineTo(...projectPosition(canvas, ...getPosition(step)));
      context.stroke();
    }
  }
  for (const hour of [4, 8, 12, 16, 20]) context.fillText(`${hour}h`, ...projectPosition(canvas, 15 * hour, -60));
  for (const dec of [-30, 0, 30]) context.fillText(`${dec}°`, ...projectPosition(canvas, 359, dec));
  const markerSize = rows.length > 3000 ? 3 : 7;
  for (const row of rows) {
    const [x, y] = projectPosition(canvas, row.ra, row.dec);
    context.fillStyle = row.color;
    context.fillRect(x - markerSize / 2, y - markerSize / 2, markerSize, markerSize);
  }
}

// North is up and east is left. Each ellipse holds half of its galaxy's light.
function drawHosts(svg, hosts) {
  const likelyHosts = hosts.filter((host, rank) => !rank || host.p > 0.01);
  const extentArcsec = Math.max(5, ...likelyHosts.map((host) => Math.hypot(host.east, host.north) + 1.2 * host.radius));
  const scale = 130 / extentArcsec, scaleBarArcsec = Number((extentArcsec / 2).toPrecision(1));
  const galaxies = hosts.flatMap((host) => {
    const x = -host.east * scale, y = -host.north * scale, ry = Math.max(host.radius * scale, 2);
    const transform = `translate(${x} ${y}) rotate(${-(host.angle ?? 0)})`;
    const style = { fill: "#0072b2", "fill-opacity": 0.06 + 0.35 * (host.p ?? 1), stroke: "#0072b2" };
    return [
      createSvgElement("ellipse", { rx: ry * (host.angle === null ? 1 : (host.ratio ?? 1)), ry, transform, ...style }),
      createSvgElement("text", { x, y: y - 9, "text-anchor": "middle" }, host.p === null ? host.id : `${host.id} ${formatPercent(host.p)}`),
    ];
  });
  svg.replaceChildren(
    ...galaxies,
    createSvgElement("path", { d: "M-7 0H7M0 -7V7", stroke: "#c22f00", "stroke-width": 2 }),
    createSvgElement("path", { d: `M-140 140h${scaleBarArcsec * scale}M140 110v30h-30`, stroke: "#1c2430", fill: "none" }),
    createSvgElement("text", { x: -140, y: 135 }, `${scaleBarArcsec}″`),
    createSvgElement("text", { x: 136, y: 106 }, "N"),
    createSvgElement("text", { x: 100, y: 143 }, "E"),
    hosts.length ? "" : createSvgElement("text", { y: -20, "text-anchor": "middle" }, "No candidate host"),
  );
}
