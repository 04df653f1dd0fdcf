// A tile for each instance, by zone. A set's tiles are one stop for Tab, and the arrow keys move among them.

import { element, label, reconcile, within } from "./dom.js";
import { colour, count, isDown, state } from "./wording.js";

/**
 * @param {HTMLElement} zones
 * @param {(instance: string) => void} choose
 */
export function wireTiles(zones, choose) {
  zones.addEventListener("click", ({ target }) => {
    if (target instanceof HTMLButtonElement) choose(target.value);
  });
  zones.addEventListener("keydown", (event) => {
    const tiles = [...zones.querySelectorAll("button")];
    const index = tiles.findIndex((tile) => tile === event.target);
    const next = index < 0 ? undefined : neighbour(tiles, index, event.key);
    if (!next) return;
    event.preventDefault();
    next.focus();
    choose(next.value);
  });
}

/**
 * @param {HTMLButtonElement[]} tiles
 * @param {number} index
 * @param {string} key
 */
function neighbour(tiles, index, key) {
  const isInColumn = (/** @type {HTMLElement} */ tile) => tile.offsetLeft === tiles[index].offsetLeft;
  switch (key) {
    case "ArrowLeft": return tiles[index - 1];
    case "ArrowRight": return tiles[index + 1];
    case "ArrowUp": return tiles.slice(0, index).findLast(isInColumn);
    case "ArrowDown": return tiles.slice(index + 1).find(isInColumn);
    case "Home": return tiles[0];
    case "End": return tiles.at(-1);
  }
}

/**
 * @param {HTMLElement} parent
 * @param {ScaleSet} set
 * @param {string | null} chosen
 */
export function showZones(parent, { instances, zones }, chosen) {
  parent.className = `zones ${instances.length > 240 ? "crowd" : instances.length > 60 ? "many" : ""}`;
  const members = Map.groupBy(instances, (instance) => instance.zone);
  const tabStop = instances.find((instance) => instance.instance_id === chosen) ?? instances.find(isDown) ?? instances[0];
  const names = instances.length ? [...new Set([...zones, ...members.keys()])].sort() : [];
  const create = () => element("div", "zone", element("h3", ""), element("div", "tiles"));
  reconcile(parent, names, (zone) => zone, create, (node, zone) => {
    const own = members.get(zone) ?? [];
    const isOut = own.some((instance) => instance.ailment === "zone_outage");
    const name = `${zone ? `Zone ${zone}` : "No zone"} · ${count(own.length, "instance")}${isOut ? " · the zone is down" : ""}`;
    label(within(node, "h3"), isOut ? "bad" : "", name);
    reconcile(within(node, ".tiles"), own, (instance) => instance.instance_id, () => element("button", ""), (tile, instance) => {
      const classes = ["tile", colour(instance.model), condition(instance), instance.forced ? "forced" : ""];
      label(tile, classes.join(" "), String(instance.model));
      const title = `${instance.name}: model ${instance.model}, ${state(instance)}${instance.forced ? " (forced)" : ""}`;
      if (tile.title !== title) Object.assign(tile, { title, ariaLabel: title, value: instance.instance_id });
      const [pressed, tabIndex] = [String(instance.instance_id === chosen), instance === tabStop ? 0 : -1];
      if (tile.ariaPressed !== pressed) tile.ariaPressed = pressed;
      if (tile.tabIndex !== tabIndex) tile.tabIndex = tabIndex;
    });
  });
}

/** @param {Instance} instance */
function condition(instance) {
  if (instance.activity) return "busy";
  if (instance.ailment === "off" && !instance.failure) return "off";
  if (instance.ailment === "booting" && !instance.failure) return "unsure";
  return isDown(instance) ? "down" : "";
}
