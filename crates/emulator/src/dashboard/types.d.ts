// What the control API answers, as far as the page reads it. `inspect.rs` and `events.rs` have the meanings.

type Standing = "failed" | "degraded" | "rolled_back" | "rolling" | "soaking" | "held" | "steady";
type Ailment = "interrupted" | "off" | "zone_outage" | "forced" | "booting" | "bad_model" | "flapping";
type Tone = "" | "good" | "bad" | "warn" | "active" | "quiet" | "request" | "request bad";

interface Snapshot {
  now: number;
  pace: "jump" | number;
  held: boolean;
  last_event: number;
  replay: string | null;
  faults: { keys: Record<string, unknown>; struck: number; spent: boolean }[];
  scale_sets: ScaleSet[];
}

interface ScaleSet {
  id: string;
  name: string;
  location: string;
  flexible: boolean;
  mode: string;
  zones: string[];
  provisioning_state: string;
  status: { standing: Standing; message: string; reason: string | null };
  progress: { moved: number; total: number; instances: string[] } | null;
  models: Model[];
  instances: Instance[];
  attached: { name: string; zone: string | null; power: string }[];
}

interface Model {
  number: number;
  latest: boolean;
  size: string;
  image: string;
  image_version: string | null;
  instances: number;
}

interface Instance {
  instance_id: string;
  name: string;
  zone: string | null;
  fault_domain: number;
  model: number;
  size: string;
  health: string | null;
  serving: boolean;
  ailment: Ailment | null;
  forced: { health: string; until_boot: boolean } | null;
  power: string;
  activity: string | null;
  failure: string | null;
  failure_message: string | null;
  protected_from_scale_in: boolean;
  protected_from_actions: boolean;
  standby: boolean;
}

type Failure = { error: string | null; message: string | null };
type Work = { set: string; instances: string[] };
type Happening = { number: number; time: number } & (
  | ({ kind: "request"; method: string; path: string; status: number; faulted: boolean } & Failure)
  | ({ kind: "operation"; resource: string } & Failure)
  | ({ kind: "rollout"; set: string; state: "RollingForward" | "Completed" | "Cancelled" | "Faulted" } & Failure)
  | { kind: "model"; set: string; image: string }
  | ({ kind: "started" | "finished"; action: string } & Work)
  | ({ kind: "health"; health: string | null } & Work)
  | ({ kind: "batch"; batch: number } & Work)
  | { kind: "serving"; set: string }
  | { kind: "progress"; set: string; event: string; message: string }
  | { kind: "control"; message: string }
);

/** An instance by its set's id and its own. */
interface Chosen {
  set: string;
  instance: string;
}

/** What the user has picked, which outlasts every redraw. */
interface View {
  standing: Standing | null;
  search: string;
  chosen: Chosen | null;
}
