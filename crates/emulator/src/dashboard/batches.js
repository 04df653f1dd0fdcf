// Each set's recent batches of work, as bars along emulated time.

import { element, label, reconcile, within } from "./dom.js";
import { count, words } from "./wording.js";

const KEPT = 10;

/** @typedef {{number: number, action: string, size: number, waiting: Set<string>, started: number, ended?: number}} Batch */
/** @type {Map<string, Batch[]>} By the set's id in lower case. */
const batches = new Map();

/** @param {Happening} event */
export function track(event) {
  if (event.kind === "model") batches.delete(event.set.toLowerCase());
  if (event.kind !== "started" && event.kind !== "finished") return;
  const { number, set, action, instances, time } = event;
  const recent = batches.get(set.toLowerCase()) ?? [];
  if (event.kind === "started") recent.push({ number, action, size: instances.length, waiting: new Set(instances), started: time });
  for (const batch of event.kind === "finished" ? recent : []) {
    if (batch.ended || batch.action !== action) continue;
    for (const instance of instances) batch.waiting.delete(instance);
    if (!batch.waiting.size) batch.ended = time;
  }
  batches.set(set.toLowerCase(), recent.slice(-KEPT));
}

/**
 * @param {HTMLElement} parent
 * @param {string} set
 * @param {number} now
 */
export function showBatches(parent, set, now) {
  const recent = batches.get(set.toLowerCase()) ?? [];
  const start = recent[0]?.started ?? 0;
  const span = Math.max(...recent.map((batch) => batch.ended ?? now), start + 1) - start;
  const create = (/** @type {Batch | null} */ batch) => batch
    ? element("div", "batch", element("span", "", `${words(batch.action)} ${count(batch.size, "instance")}`),
      element("div", "track", element("span", "")), element("span", "quiet"))
    : element("h3", "", "Batches since the model last changed");
  reconcile(parent, recent.length ? [null, ...recent] : [], (batch) => batch?.number, create, (node, batch) => {
    if (!batch) return;
    const [bar, length] = [within(node, ".track span"), Math.max((batch.ended ?? now) - batch.started, 0)];
    bar.className = batch.ended ? "" : "running";
    bar.style.marginLeft = `${(100 * (batch.started - start)) / span}%`;
    bar.style.width = `${(100 * length) / span}%`;
    label(within(node, ".quiet"), "quiet", `${Math.round(length / 1000)} s`);
  });
}
