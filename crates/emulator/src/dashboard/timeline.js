// What has happened: the list of events, and each set's batches.

import { byId, clock, count, element, nameOf, reconcile, words } from "./dom.js";

const LINES = 200;
const BATCHES = 10;
const NAMED_INSTANCES = 4;
const VERDICTS = { healthy: "good", unhealthy: "bad" };
const ROLLOUTS = {
  RollingForward: ["active", "began"],
  Completed: ["good", "completed"],
  Cancelled: ["", "was cancelled"],
  Faulted: ["bad", "halted"],
};
const ENDS = { finished: "good", held: "", failed: "bad", halted: "bad", rolled_back: "bad" };

export const progressTone = (event) => (Object.hasOwn(ENDS, event) ? ENDS[event] : "active");

// One list for each filter, so that a flood of polls cannot push the batches out.
const kept = { changes: [], requests: [] };
const batches = new Map();

export const batchesOf = (set) => batches.get(set.toLowerCase()) ?? [];

export function record(events) {
  for (const event of events) {
    const isRequest = event.kind === "request";
    if (isRequest) kept.requests.push(event);
    if (isRequest ? event.method !== "GET" || event.faulted : describe(event)) kept.changes.push(event);
    if (event.set) track(event);
  }
  for (const list of Object.values(kept)) list.splice(0, list.length - LINES);
}

function track({ kind, set, action, instances, time }) {
  const before = kind === "model" ? [] : batchesOf(set);
  if (kind === "started") {
    before.push({ action, size: instances.length, waiting: new Set(instances), started: time });
  }
  for (const batch of kind === "finished" ? before : []) {
    if (batch.ended || batch.action !== action) continue;
    for (const instance of instances) batch.waiting.delete(instance);
    if (!batch.waiting.size) batch.ended = time;
  }
  batches.set(set.toLowerCase(), before.slice(-BATCHES));
}

export function showTimeline() {
  reconcile(byId("timeline"), kept[byId("filter").value].toReversed(), (event) => event.number, line);
}

function line(event) {
  const [tone, text] = describe(event);
  const subject = event.set ? [element("b", "", nameOf(event.set)), " "] : [];
  const node = element("li", "", element("time", "", clock(event.time)), element("span", tone, ...subject, text));
  node.title = event.path ?? event.set ?? "";
  return node;
}

// The tone and text of an event's line; nothing for one that another line implies.
function describe(event) {
  const reason = event.error ? `: ${event.error}` : "";
  switch (event.kind) {
    case "request": {
      const path = event.path.replace(/^.*\/providers\/[^/]+\/|^\/subscriptions\/[^/]+\//i, "");
      const outcome = `${event.status || "no reply"}${reason}${event.faulted ? " (fault)" : ""}`;
      const failed = event.faulted || (event.error && event.status !== 404);
      return [failed ? "request bad" : "request", `${event.method} ${path} → ${outcome}`];
    }
    case "operation":
      return event.error && ["bad", `An operation on ${nameOf(event.resource)} failed${reason}`];
    case "model":
      return ["", `has model ${event.revision}: ${event.image}`];
    case "started":
      return ["", `${words(event.action)} ${some(event.instances)}`];
    case "batch":
      return ["active", `batch ${event.batch}: ${count(event.instances.length, "instance")}`];
    case "health":
      return VERDICTS[event.health] && [VERDICTS[event.health], `${event.health}: ${some(event.instances)}`];
    case "rollout": {
      const [tone, verb] = ROLLOUTS[event.state];
      return [tone, `rolling upgrade ${verb}${reason}`];
    }
    case "progress":
      return [progressTone(event.event), event.message];
    case "control":
      return ["quiet", event.message];
  }
}

function some(instances) {
  const isShort = instances.length <= NAMED_INSTANCES && instances.join().length < 32;
  return isShort ? `instance${instances.length > 1 ? "s" : ""} ${instances.join(", ")}` : count(instances.length, "instance");
}
