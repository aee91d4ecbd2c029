// The scores of the TNS archive's first predictions, each beside the baseline that always predicts its first entry.
function createScoreSection({ count, right, classes: scores }, noun, subject, note) {
  const baseline = scores[0], formatScore = (correctCount) => `${correctCount.toLocaleString("en")} (${formatPercent(correctCount / count)})`;
  const createRow = (tag, cells) => createElement("tr", {}, ...cells.map((text) => createElement(tag, {}, text)));
  const summary = `${subject} got a spectroscopic type after the first prediction, which named the right ${noun.toLowerCase()} for ${formatScore(right)}. ` +
    `The baseline of always predicting ${baseline.name} is right for ${formatScore(baseline.observed)}. ${note}`;
  const table = createElement(
    "table", {},
    createRow("th", [noun, "Expected", "Observed", "Predicted", "Correct"]),
    ...scores.map((score) => createRow("td", [score.name, score.expected.toFixed(1), score.observed, score.called, score.right])),
  );
  return [createElement("p", {}, summary), table];
}

function renderScorecard(scorecard) {
  const { count, others, types: typeScores } = scorecard;
  const note = others ? `${formatCount(others, "other object")} had none of the five classes.` : "";
  const classSection = count
    ? createScoreSection(scorecard, "Class", formatCount(count, "supernova", "supernovae"), note)
    : [createElement("p", {}, "No object has got a supernova's type since its first prediction.")];
  const typeSection = typeScores.count ? createScoreSection(typeScores, "Type", formatCount(typeScores.count, "object"), "") : [];
  getElement("scorecard").hidden = false;
  getElement("scorecard-key").hidden = !count && !typeScores.count;
  getElement("scores").replaceChildren(...classSection, ...typeSection);
}
