// Every set at a glance: how many stand how, the most urgent first, and the way to each one's card.

import { button, byId, element, label, reconcile, within } from "./dom.js";
import { STANDINGS, count, groupOf, isDown } from "./wording.js";

const ORDER = /** @type {Standing[]} */ (Object.keys(STANDINGS));

/**
 * @param {ScaleSet} set
 * @param {View} view
 */
export function matches(set, { standing, search }) {
  const name = `${groupOf(set)}/${set.name}`.toLowerCase();
  return (!standing || set.status.standing === standing) && name.includes(search.trim().toLowerCase());
}

/**
 * @param {ScaleSet[]} sets
 * @param {View} view
 * @param {{change: (view: Partial<View>) => void, goTo: (set: string) => void}} actions
 */
export function showOverview(sets, view, { change, goTo }) {
  byId("overview").hidden = sets.length < 2 && !view.standing && !view.search;
  const instances = sets.flatMap((set) => set.instances);
  const down = instances.filter(isDown).length.toLocaleString("en");
  label(byId("totals"), "", `${count(sets.length, "set")} · ${count(instances.length + sets.flatMap((set) => set.attached).length, "instance")} · ${down} down`);

  const byStanding = Map.groupBy(sets, (set) => set.status.standing);
  const present = ORDER.filter((standing) => byStanding.has(standing) || standing === view.standing);
  const toggle = (/** @type {Standing} */ standing) =>
    button("", () => change({ standing: view.standing === standing ? null : standing }));
  reconcile(byId("standings"), present, (standing) => standing, toggle, (node, standing) => {
    const { tone, name } = STANDINGS[standing];
    label(node, `pill ${tone}`, `${byStanding.get(standing)?.length ?? 0} ${name.toLowerCase()}`);
    node.ariaPressed = String(standing === view.standing);
  });

  const shown = ORDER.flatMap((standing) => byStanding.get(standing) ?? []).filter((set) => matches(set, view));
  const link = (/** @type {ScaleSet} */ set) =>
    element("li", "", button("link", () => goTo(set.id), set.name), element("span", "word"), element("span", "quiet"));
  reconcile(byId("links"), shown, (set) => set.id, link, (node, set) => {
    const { standing, message, reason } = set.status;
    const { tone, name } = STANDINGS[standing];
    const down = set.instances.filter(isDown).length;
    const detail = [message, down && standing !== "degraded" && `${down} down`, reason?.split(". ")[0]].filter(Boolean).join(" · ");
    node.className = standing;
    node.title = `${groupOf(set)}/${set.name}`;
    label(within(node, ".word"), `word ${tone}`, standing === "steady" ? "" : name);
    label(within(node, ".quiet"), "quiet", detail);
  });
  byId("no-match").hidden = shown.length > 0 || !sets.length;
}
