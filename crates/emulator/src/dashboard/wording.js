// The page's words for sets, models and instances.

/** @type {Record<Standing, {tone: Tone, name: string}>} The most urgent comes first. */
export const STANDINGS = {
  failed: { tone: "bad", name: "Failed" },
  degraded: { tone: "bad", name: "Degraded" },
  rolled_back: { tone: "warn", name: "Rolled back" },
  rolling: { tone: "active", name: "Rolling" },
  soaking: { tone: "active", name: "Soaking" },
  held: { tone: "warn", name: "Held" },
  steady: { tone: "good", name: "Steady" },
};

/** @type {Record<Ailment, string>} */
const AILMENTS = {
  interrupted: "it is being worked on",
  off: "it is switched off",
  zone_outage: "its zone is down",
  forced: "its health is forced",
  booting: "its application is still starting",
  bad_model: "the scenario says that its model is bad",
  flapping: "the scenario makes it flap",
};

const MODEL_COLOURS = 6;

/** @param {number} milliseconds */
export const clock = (milliseconds) => new Date(milliseconds).toISOString().slice(11, 19);
/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
/** @param {string} id */
export const nameOf = (id) => id.slice(id.lastIndexOf("/") + 1);
/** @param {ScaleSet} set */
export const groupOf = (set) => set.id.split("/")[4];
/** @param {string} name */
export const words = (name) => name.replaceAll("_", " ");
/** @param {number} model */
export const colour = (model) => `model-${model % MODEL_COLOURS}`;

/**
 * Out of service, and not merely because it is being worked on or waits in a standby pool.
 * @param {Instance} instance
 */
export const isDown = (instance) => !instance.serving && !instance.standby && instance.ailment !== "interrupted";

/** @param {Instance} instance */
export function why({ failure, failure_message, ailment }) {
  if (failure && ailment !== "interrupted") return `${failure}: ${failure_message}`;
  return ailment ? AILMENTS[ailment] : "";
}

/** @param {Instance} instance */
export function state({ activity, failure, power, health, serving }) {
  if (activity) return `${words(activity)} in progress`;
  if (failure) return "failed";
  if (power !== "running") return power;
  return health ?? (serving ? "running, with no health source" : "down, and no health source says so");
}

/**
 * `publisher:offer:sku:version` or an image's id, cut to the parts that tell images apart.
 * @param {Model} model
 */
export function imageOf({ image, image_version }) {
  const short = image.startsWith("/") ? (image.split("/images/").at(-1) ?? "") : image.split(":").slice(1).join(" ");
  return image_version && !short.endsWith(image_version) ? `${short} (${image_version})` : short;
}
