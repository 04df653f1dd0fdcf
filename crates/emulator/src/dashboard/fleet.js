// A card for each scale set: how it stands and why, its figures and models, and its instances.

import { showBatches } from "./batches.js";
import { button, byId, element, label, list, reconcile, within } from "./dom.js";
import { showZones, wireTiles } from "./tiles.js";
import { STANDINGS, colour, count, groupOf, imageOf, isDown, state, why } from "./wording.js";

const NAMED_INSTANCES = 6;

/**
 * @param {ScaleSet[]} sets
 * @param {number} now
 * @param {Chosen | null} chosen
 * @param {(chosen: Chosen) => void} choose
 */
export function showSets(sets, now, chosen, choose) {
  reconcile(byId("sets"), sets, (set) => set.id, (set) => card(set, choose), (node, set) => {
    showHeading(node, set);
    showFigures(within(node, ".figures"), set);
    showModels(within(node, ".shares"), within(node, ".models"), set);
    showTrouble(within(node, ".trouble"), set, choose);
    showZones(within(node, ".zones"), set, chosen?.set === set.id ? chosen.instance : null);
    list(within(node, ".attached"), set.attached, ({ name, zone, power }) =>
      element("li", "", element("b", "", name), ` joined the set · ${zone ? `zone ${zone} · ` : ""}${power}`));
    showBatches(within(node, ".batches"), set.id, now);
  });
}

/** @param {string} set */
export function focusCard(set) {
  const node = [...byId("sets").children].find((card) => card instanceof HTMLElement && card.dataset.set === set);
  node?.scrollIntoView({ block: "start" });
  if (node) within(node, "h2").focus({ preventScroll: true });
}

/**
 * @param {ScaleSet} set
 * @param {(chosen: Chosen) => void} choose
 */
function card(set, choose) {
  const name = element("h2", "", set.name);
  name.tabIndex = -1;
  const node = element("section", "card set",
    element("div", "row", name, element("span", "quiet", `${groupOf(set)} · ${set.location}`),
      element("span", "pill", set.flexible ? "Flexible" : "Uniform"), element("span", "pill mode"),
      element("span", "pill provisioning"), element("span", "spacer"), element("span", "pill standing")),
    element("p", "message"), element("p", "reason"), element("div", "figures"), element("div", "shares"),
    element("ul", "models"), element("ul", "trouble"), element("div", "zones"), element("ul", "attached"),
    element("div", "batches"));
  node.dataset.set = set.id;
  wireTiles(within(node, ".zones"), (instance) => choose({ set: set.id, instance }));
  return node;
}

/**
 * @param {HTMLElement} card
 * @param {ScaleSet} set
 */
function showHeading(card, { status, progress, mode, provisioning_state }) {
  const { tone, name } = STANDINGS[status.standing];
  const share = tone === "active" && progress ? ` · ${progress.moved} of ${progress.total} moved` : "";
  label(within(card, ".mode"), "pill mode", mode);
  label(within(card, ".provisioning"), "pill provisioning", provisioning_state === "Failed" ? "Last write failed" : "");
  label(within(card, ".standing"), `pill standing ${tone}`, name);
  label(within(card, ".message"), `message ${tone}`, status.message + share);
  label(within(card, ".reason"), "reason", status.reason ?? "");
}

/**
 * @param {HTMLElement} parent
 * @param {ScaleSet} set
 */
function showFigures(parent, { instances, attached, models }) {
  const all = instances.length + attached.length;
  const figures = [{ number: all, text: all === 1 ? "instance" : "instances" }];
  if (models.length) {
    figures.push(
      { number: instances.filter((instance) => instance.serving).length, text: "serving" },
      { number: models.find((model) => model.latest)?.instances ?? 0, text: "on the latest model" },
      { number: instances.filter((instance) => instance.activity).length, text: "being worked on" },
      { number: instances.filter(isDown).length, text: "down" },
    );
  }
  list(parent, figures, ({ number, text }) =>
    element("span", number && text === "down" ? "bad" : "", element("b", "", number.toLocaleString("en")), ` ${text}`));
}

/**
 * @param {HTMLElement} bar
 * @param {HTMLElement} legend
 * @param {ScaleSet} set
 */
function showModels(bar, legend, { models }) {
  list(bar, models.filter((model) => model.instances), (model) => {
    const share = element("span", colour(model.number));
    share.style.flexGrow = String(model.instances);
    return share;
  });
  const text = (/** @type {Model} */ model) => `${model.latest ? "Latest: " : ""}${imageOf(model)}`;
  const create = (/** @type {Model} */ { number }) =>
    element("li", "", element("span", `tile ${colour(number)}`, String(number)), element("span", "image"), element("span", "quiet"));
  reconcile(legend, models, (model) => model.number, create, (node, model) => {
    label(within(node, ".image"), "image", text(model));
    label(within(node, ".quiet"), "quiet", `${model.size} · ${count(model.instances, "instance")}`);
  });
}

/**
 * Names the instances that are down or forced, and then those that the rollout has in hand.
 * @param {HTMLElement} parent
 * @param {ScaleSet} set
 * @param {(chosen: Chosen) => void} choose
 */
function showTrouble(parent, set, choose) {
  const inHand = new Set(STANDINGS[set.status.standing].tone === "active" ? set.progress?.instances : []);
  const troubled = set.instances.filter((instance) => isDown(instance) || instance.forced);
  const moving = set.instances.filter((it) => (it.activity || inHand.has(it.instance_id)) && !isDown(it) && !it.forced);
  const named = [...troubled, ...moving];
  const shown = named.slice(0, NAMED_INSTANCES);
  const create = (/** @type {Instance | null} */ instance) => instance
    ? element("li", "", button("link", () => choose({ set: set.id, instance: instance.instance_id }), instance.name), element("span", ""))
    : element("li", "", element("span", ""));
  reconcile(parent, named.length > shown.length ? [...shown, null] : shown, (it) => it?.name, create, (node, instance) => {
    const note = within(node, "span");
    if (!instance) return label(note, "quiet", `and ${(named.length - shown.length).toLocaleString("en")} more`);
    const reason = isDown(instance) ? why(instance) : instance.forced && "its health is forced";
    label(note, isDown(instance) ? "bad" : "quiet", [state(instance), reason].filter(Boolean).join(": "));
  });
}
