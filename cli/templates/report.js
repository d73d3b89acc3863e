// Draws the matches of the result that was clicked. Each query's drawings come in a script of their own.
const drawings = {};
const GAP = 12;
const dialog = document.getElementById("pair");

function load(number) {
  return new Promise((resolve, reject) => {
    if (number in drawings) return resolve();
    const script = { src: `matches/${number}.js`, onload: resolve, onerror: reject };
    document.head.append(Object.assign(document.createElement("script"), script));
  });
}

function show(query, result, { sizes, lines, outlines }) {
  const svg = dialog.querySelector("svg");
  const lefts = [0, sizes[0][0] + GAP];
  const sources = [query, result].map((part) => part.querySelector("img").getAttribute("src"));
  svg.setAttribute("viewBox", `0 0 ${lefts[1] + sizes[1][0]} ${Math.max(sizes[0][1], sizes[1][1])}`);
  svg.querySelectorAll("image").forEach((image, side) => {
    const attributes = { href: sources[side], x: lefts[side], width: sizes[side][0], height: sizes[side][1] };
    Object.entries(attributes).forEach(([name, value]) => image.setAttribute(name, value));
  });
  const at = (side, [x, y]) => `${lefts[side] + x + 0.5} ${y + 0.5}`;
  const outline = outlines.flatMap((edges, side) => edges.map(([from, to]) => `M${at(side, from)}L${at(side, to)}`));
  svg.querySelector(".outline").setAttribute("d", outline.join(""));
  svg.querySelector(".inliers").setAttribute("d", lines.map(([from, to]) => `M${at(0, from)}L${at(1, to)}`).join(""));

  const verified = result.classList.contains("verified");
  dialog.classList.toggle("verified", verified);
  document.getElementById("caption").textContent =
    `${verified ? "Verified" : "Not verified"}: similarity ${result.querySelector("b").textContent}, ` +
    `${result.dataset.inliers} inliers. ${query.querySelector(".name").textContent} and ${result.title}`;
  dialog.showModal();
}

document.addEventListener("click", async ({ target }) => {
  const result = target.closest(".results button");
  if (target === dialog) dialog.close();
  if (!result) return;
  const query = result.closest(".query");
  await load(query.dataset.number);
  show(query, result, drawings[query.dataset.number][[...result.parentNode.children].indexOf(result)]);
});
