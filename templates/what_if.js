// The what-if panels. Each holds a model as look-up tables; see mlrflow/steps/what_if.py.
document.documentElement.classList.add("js");

const dot = (left, right) => left.reduce((sum, value, at) => sum + value * right[at], 0);

// Abramowitz and Stegun's 26.2.17, good to 8e-8.
function normalShare(z) {
  const t = 1 / (1 + 0.2316419 * Math.abs(z));
  const series = [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.31938153].reduce((sum, a) => (sum + a) * t, 0);
  const tail = (Math.exp((-z * z) / 2) / Math.sqrt(2 * Math.PI)) * series;
  return z > 0 ? 1 - tail : tail;
}

const MEANS = {
  identity: (eta) => eta,
  log: Math.exp,
  logit: (eta) => 1 / (1 + Math.exp(-eta)),
  probit: normalShare,
  cloglog: (eta) => -Math.expm1(-Math.exp(eta)),
};

function predict(model, positions) {
  const lookUp = ({ controls, columns }) =>
    columns[controls.reduce((row, control) => row * model.controls[control].values.length + positions[control], 0)]
      .map((value) => value ?? NaN);
  const cross = (parts) => parts.map(lookUp).reduce((soFar, next) => next.flatMap((b) => soFar.map((a) => a * b)));
  const row = [...(model.intercept ? [1] : []), ...model.terms.flatMap(cross)].map((value, at) => value - model.shift[at]);
  const offset = model.offsets.reduce((sum, part) => sum + lookUp(part)[0], 0);
  const estimate = dot(row, model.coefficients) + model.shift.at(-1) + offset;
  const basis = row.map((_, column) => dot(row, model.inverse.map((line) => line[column])));
  const variance = dot(basis, model.covariance.map((line) => dot(line, basis)));
  const [mean, single] = [variance, variance + model.variance].map((value) => model.critical * Math.sqrt(value));
  return {
    values: [0, -mean, mean, ...(model.variance === null ? [] : [-single, single])].map((margin) => MEANS[model.link](estimate + margin)),
    unusual: dot(basis, basis) > model.widest_reach * (1 + 1e-9),
  };
}

function element(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

for (const panel of document.querySelectorAll(".what-if")) {
  const model = JSON.parse(panel.querySelector("script").textContent);
  element(panel, "strong", { textContent: "What if? Move a predictor." });
  const controls = model.controls.map(({ name, values, start }, at) => {
    const label = element(panel, "label");
    element(label, "span", { textContent: model.labels[at] });
    if (typeof values[0] === "string") {
      const select = element(label, "select", { name });
      values.forEach((textContent, value) => element(select, "option", { textContent, value, selected: value === start }));
      return { input: select };
    }
    const input = element(label, "input", { name, type: "range", min: 0, max: values.length - 1, value: start });
    return { input, shown: element(label, "span") };
  });
  const output = element(panel, "output");

  const update = () => {
    const positions = controls.map(({ input }) => Number(input.value));
    controls.forEach(({ input, shown }, at) => {
      if (shown) input.ariaValueText = shown.textContent = model.texts[at][positions[at]];
    });
    const { values, unusual } = predict(model, positions);
    const raw = values.map((value) => (model.base ? model.base ** value : value * model.factor));
    const digits = Math.min(Math.max(1 - Math.floor(Math.log10((raw[2] - raw[1]) / 2)) || 0, 0), 20);
    const style = { minimumFractionDigits: digits, maximumFractionDigits: digits, signDisplay: "negative" };
    const [estimate, ...ends] = raw.map((value) => value.toLocaleString("en-US", style).replace("-", "−"));
    output.dataset.values = JSON.stringify(values);
    output.replaceChildren();
    if (!raw.every(Number.isFinite)) return output.append("The formula is undefined at these values.");
    element(output, "b", { textContent: `Predicted ${model.outcome}: ${estimate} ${model.unit}` });
    output.append(`${model.level} interval for the mean: ${ends[0]} to ${ends[1]}. `);
    if (ends.length > 2) output.append(`For one new row: ${ends[2]} to ${ends[3]}. `);
    if (unusual) element(output, "span", { className: "badge warn", textContent: "No fitted row is like this" });
  };
  panel.addEventListener("input", update);
  update();
}
