// @ts-check
"use strict";

/** @typedef {[start: number, length: number, label: number, bytes: number, count: number]} Bar */
/** @typedef {{process: ?string, name: string, isCounter: boolean, bars: Bar[]}} Track */
/** @typedef {{name: string, kind: string, place: ?string, grid: ?string, advised: boolean}} Label */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @type {{labels: Label[], tracks: Track[]}} */
const { labels, tracks } = JSON.parse(element("data").textContent ?? "");
const canvas = /** @type {HTMLCanvasElement} */ (element("chart"));
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
const tip = element("tip");

const AXIS = 24, ROW = 46, CAPTION = 17, MARGIN = 10;
const KINDS = { kernel: "kernel", "to-device": "to device", "to-host": "to host", host: "host in a directive" };

let first = Infinity, last = 0;
for (const { bars } of tracks) {
  for (const [start, length] of bars) {
    first = Math.min(first, start);
    last = Math.max(last, start + length, first + 1);
  }
}
let from = first, span = last - first;

const width = () => canvas.clientWidth - 2 * MARGIN;
/** @param {number} time */
const toX = (time) => MARGIN + ((time - from) / span) * width();
/** @param {number} x */
const toTime = (x) => from + ((x - MARGIN) / width()) * span;
/** @param {Label} label */
const kindOf = (label) => (Object.hasOwn(KINDS, label.kind) ? label.kind : "other");

/** @param {number} value @param {number} step @param {string[]} units @param {number} digits */
function scaled(value, step, units, digits = 3) {
  let unit = 0;
  for (; value >= step && unit < units.length - 1; unit++) value /= step;
  return `${Number(value.toPrecision(digits))} ${units[unit]}`;
}
/** @param {number} nanoseconds @param {number} [digits] */
const asTime = (nanoseconds, digits) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"], digits);
/** @param {number} bytes */
const asSize = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);

/** @param {Record<string, string>} colours */
function drawAxis(colours) {
  const rough = span / Math.max(2, width() / 120), power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  for (let time = Math.ceil(from / step) * step; time <= from + span; time += step) {
    pen.fillStyle = colours.rule;
    pen.fillRect(Math.round(toX(time)), 4, 1, canvas.clientHeight);
    pen.fillStyle = colours.faint;
    pen.fillText(asTime(time, 12), toX(time) + 4, 15);
  }
}

/** @param {Track} track @param {number} top @param {Record<string, string>} colours */
function drawWork(track, top, colours) {
  for (const [start, length, number, , count] of track.bars) {
    if (start + length < from || start > from + span) continue;
    const label = labels[number], left = Math.max(toX(start), 0);
    const wide = Math.max(Math.min(toX(start + length), canvas.clientWidth) - left - 0.5, 0.7);
    const inset = label.kind === "device-runtime" ? 12 : 0;
    pen.fillStyle = colours[kindOf(label)];
    pen.fillRect(left, top + inset, wide, ROW - CAPTION - 6 - inset);
    if (count === 1 && !inset && wide > 40 && wide > pen.measureText(label.name).width + 8) {
      pen.fillStyle = "#fff";
      pen.fillText(label.name, left + 4, top + 15);
    }
    if (label.advised) {
      pen.fillStyle = colours.advised;
      pen.fillRect(left, top + ROW - CAPTION - 5, wide, 3);
    }
  }
}

/** @param {Track} track */
const peakOf = (track) => track.bars.reduce((most, bar) => Math.max(most, bar[4]), 0);

/** @param {Track} track @param {number} top @param {Record<string, string>} colours */
function drawCounter(track, top, colours) {
  const bottom = top + ROW - CAPTION - 4, scale = (bottom - top) / Math.max(peakOf(track), 1);
  pen.fillStyle = colours.other;
  track.bars.forEach(([start, length, , bytes, peak], index) => {
    const next = track.bars[index + 1]?.[0] ?? last;
    if (next < from || start > from + span) return;
    const left = Math.max(toX(start), 0), right = Math.min(toX(next), canvas.clientWidth);
    pen.fillRect(left, bottom, right - left, -bytes * scale);
    pen.fillRect(left, bottom, Math.max(toX(start + length) - left, 0), -peak * scale);
  });
}

function draw() {
  const style = getComputedStyle(canvas), names = [...Object.keys(KINDS), "other", "advised", "rule", "faint", "text"];
  const colours = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  canvas.style.height = `${AXIS + tracks.length * ROW + 4}px`;
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  drawAxis(colours);
  tracks.forEach((track, row) => {
    const top = AXIS + row * ROW, peak = track.isCounter ? `, at most ${asSize(peakOf(track))}` : "";
    pen.fillStyle = colours.text;
    pen.fillText((track.process ? `${track.process}: ` : "") + track.name + peak, MARGIN, top + 12);
    (track.isCounter ? drawCounter : drawWork)(track, top + CAPTION, colours);
  });
}

/** @param {number} start @param {number} length */
function show(start, length) {
  span = Math.min(length, last - first);
  from = Math.min(Math.max(start, first), last - span);
  draw();
}

/** @param {number} factor @param {number} fixed The time that stays where it is. */
function zoom(factor, fixed) {
  const length = Math.max(span * factor, 100);
  show(fixed - ((fixed - from) * length) / span, length);
}

/** @param {number} x @param {number} y @returns {string} */
function describe(x, y) {
  const track = tracks[Math.floor((y - AXIS) / ROW)], time = toTime(x), slack = (2 * span) / width();
  if (!track) return "";
  if (track.isCounter) {
    const bar = track.bars.findLast(([start]) => start <= time);
    return `${asSize(bar?.[3] ?? 0)} in use`;
  }
  /** @param {number} reach */
  const near = (reach) => track.bars.findLast(([start, length]) => start - reach <= time && time <= start + length + reach);
  const bar = near(0) ?? near(slack);
  if (!bar) return "";
  const [start, length, number, bytes, count] = bar, label = labels[number];
  return [
    count > 1 ? `${count} events; the longest is ${label.name}` : label.name,
    label.place,
    `${asTime(length)}, from ${asTime(start, 7)}`,
    bytes > 0 && `${asSize(bytes)}, ${(bytes / Math.max(length, 1)).toPrecision(3)} GB/s`,
    label.grid && `grid ${label.grid}`,
    label.advised && "See the advice below.",
  ].filter(Boolean).join("\n");
}

canvas.addEventListener("wheel", (event) => {
  if (event.deltaY > 0 && span >= last - first) return;
  event.preventDefault();
  zoom(Math.exp(event.deltaY / 300), toTime(event.offsetX));
}, { passive: false });
canvas.addEventListener("pointerdown", (event) => canvas.setPointerCapture(event.pointerId));
canvas.addEventListener("pointerleave", () => (tip.hidden = true));
canvas.addEventListener("pointermove", (event) => {
  if (event.buttons) show(from - (event.movementX / width()) * span, span);
  tip.textContent = describe(event.offsetX, event.offsetY);
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.min(event.clientX + 12, document.documentElement.clientWidth - tip.offsetWidth - 4)}px`;
  tip.style.top = `${event.clientY + 16}px`;
});
canvas.addEventListener("keydown", ({ key }) => {
  if (key === "+" || key === "=" || key === "-") zoom(key === "-" ? 2 : 0.5, from + span / 2);
  if (key === "ArrowLeft" || key === "ArrowRight") show(from + (key === "ArrowLeft" ? -span : span) / 4, span);
});
element("reset").addEventListener("click", () => show(first, last - first));
addEventListener("resize", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);

const present = new Set(labels.flatMap((label) => (label.advised ? [kindOf(label), "advised"] : [kindOf(label)])));
for (const [kind, name] of Object.entries({ ...KINDS, other: "other", advised: "has advice" })) {
  if (!present.has(kind)) continue;
  const entry = element("legend").appendChild(document.createElement("span"));
  entry.appendChild(document.createElement("i")).style.background = `var(--${kind})`;
  entry.append(name);
}
draw();
