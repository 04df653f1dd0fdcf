// A card for each scale set: its figures, its instances by zone, and its recent batches.

import { byId, count, element, label, reconcile, words } from "./dom.js";
import { batchesOf, progressTone } from "./timeline.js";

const MODEL_COLOURS = 6;
const UPGRADES = {
  RollingForward: ["active", "Rolling upgrade running"],
  Completed: ["good", "Rolling upgrade completed"],
  Cancelled: ["", "Rolling upgrade cancelled"],
  Faulted: ["bad", "Rolling upgrade halted"],
};

const colour = (revision) => `model-${revision % MODEL_COLOURS}`;

// `selection` is `{ set, instance }`, as ids; `select` is called with a new one.
export function showSets({ scale_sets: sets, now }, selection, select) {
  byId("empty").hidden = sets.length > 0;
  reconcile(byId("sets"), sets, (set) => set.id, (set) => card(set.id, select), (node, set) => {
    const part = (name) => node.querySelector(`.${name}`);
    showHeading(part("row"), set);
    part("figures").replaceChildren(...figures(set));
    showModels(part("shares"), part("models"), set);
    showZones(part("zones"), set, selection?.set === set.id ? selection.instance : null);
    part("batches").replaceChildren(...batches(set, now));
    part("batches").hidden = !part("batches").firstChild;
  });
}

function card(set, select) {
  const parts = ["row", "figures", "shares"].map((name) => element("div", name));
  const node = element("section", "card set", ...parts);
  node.append(element("ul", "models"), element("div", "zones"), element("div", "batches"));
  node.addEventListener("click", ({ target }) => {
    if (target.matches("button.tile")) select({ set, instance: target.value });
  });
  return node;
}

// The tone and text of the set's latest rollout, whether the provider or Azure drives it.
function status({ progress, upgrade }) {
  if (progress) {
    const share = progressTone(progress.event) === "active" ? ` · ${progress.moved} of ${progress.total} moved` : "";
    return [progressTone(progress.event), `Rollout: ${progress.message}${share}`];
  }
  const [tone, state] = UPGRADES[upgrade?.state] ?? ["", ""];
  return [tone, state + (upgrade?.batches && tone !== "good" ? `, batch ${upgrade.batches}` : "")];
}

function showHeading(row, set) {
  const [tone, state] = status(set);
  row.replaceChildren(
    element("h2", "", set.name),
    element("span", "quiet", `${set.id.split("/")[4]} · ${set.location}`),
    element("span", "pill", set.flexible ? "Flexible" : "Uniform"),
    element("span", "pill", set.mode),
    element("span", "spacer"),
    element("span", `pill ${tone}`, state),
  );
}

function figures({ instances }) {
  const figure = (test, text, tone = "") => {
    const number = instances.filter(test).length;
    return element("span", number ? tone : "", element("b", "", number.toLocaleString("en")), " ", text);
  };
  const hasHealth = instances.some((instance) => instance.health);
  return [
    figure(() => true, instances.length === 1 ? "instance" : "instances"),
    figure((instance) => instance.latest_model, "on the latest model"),
    figure((instance) => instance.activity, "being worked on"),
    figure((instance) => condition(instance) === "unhealthy", hasHealth ? "unhealthy" : "failed (no health source)", "bad"),
  ];
}

function showModels(bar, legend, set) {
  const groups = [...Map.groupBy(set.instances, (instance) => instance.revision)].sort(([a], [b]) => b - a);
  bar.replaceChildren(...groups.map(([revision, members]) => {
    const share = element("span", colour(revision));
    share.style.flexGrow = members.length;
    return share;
  }));
  if (!groups.some(([revision]) => revision === set.revision)) groups.unshift([set.revision, []]);
  legend.replaceChildren(...groups.map(([revision, members]) => {
    const { image, size } = members[0] ?? set;
    const latest = revision === set.revision ? "Latest: " : "";
    return element("li", "",
      element("span", `tile ${colour(revision)}`, revision),
      latest + shortImage(image),
      element("span", "quiet", `${size} · ${count(members.length, "instance")}`));
  }));
}

// `publisher:offer:sku:version` or an image's id, cut to the parts that tell images apart.
function shortImage(image) {
  return image.startsWith("/") ? image.split("/images/").at(-1) : image.split(":").slice(1).join(" ");
}

function showZones(parent, set, selected) {
  const total = set.instances.length;
  parent.className = `zones ${total > 240 ? "crowd" : total > 60 ? "many" : ""}`;
  const members = Map.groupBy(set.instances, (instance) => instance.zone);
  const zones = [...new Set([...set.zones, ...members.keys()])].sort();
  const create = () => element("div", "zone", element("h3", ""), element("div", "tiles"));
  reconcile(parent, zones, (zone) => zone, create, (node, zone) => {
    const instances = members.get(zone) ?? [];
    label(node.firstChild, "", `${zone ? `Zone ${zone}` : "No zone"} · ${count(instances.length, "instance")}`);
    reconcile(node.lastChild, instances, (instance) => instance.instance_id, () => element("button", ""), (tile, instance) => {
      showTile(tile, instance, instance.instance_id === selected);
    });
  });
}

function showTile(tile, instance, isSelected) {
  label(tile, `tile ${colour(instance.revision)} ${condition(instance)}`, String(instance.revision));
  const title = `${instance.name}: model ${instance.revision}, ${describe(instance)}`;
  if (tile.title !== title) Object.assign(tile, { title, ariaLabel: title, value: instance.instance_id });
  if (tile.ariaPressed !== String(isSelected)) tile.ariaPressed = isSelected;
}

function condition({ activity, failure, power, health }) {
  if (activity) return "busy";
  if (failure) return "unhealthy";
  if (power !== "running") return "off";
  if (health === "unhealthy") return "unhealthy";
  return health && health !== "healthy" ? "unsure" : "";
}

export function describe({ activity, failure, power, health }) {
  if (activity) return `${words(activity)} in progress`;
  if (failure) return `failed (${failure})`;
  return power === "running" ? (health ?? "running, with no health source") : power;
}

function batches(set, now) {
  const recent = batchesOf(set.id);
  if (!recent.length) return [];
  const start = recent[0].started;
  const span = Math.max(...recent.map((batch) => batch.ended ?? now), start + 1) - start;
  const rows = recent.flatMap(({ action, size, started, ended }) => {
    const bar = element("span", ended ? "" : "running");
    const length = Math.max((ended ?? now) - started, 0);
    bar.style.marginLeft = `${(100 * (started - start)) / span}%`;
    bar.style.width = `${(100 * length) / span}%`;
    return [
      element("span", "", `${words(action)} ${count(size, "instance")}`),
      element("div", "track", bar),
      element("span", "quiet", `${Math.round(length / 1000)} s`),
    ];
  });
  return [element("h3", "", "Batches since the model last changed"), ...rows];
}
