// Building the page. Text only ever becomes text nodes, so no name from a request can become markup.
// A node is changed only when what it shows has, because a new node loses focus and selected text.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {Element} parent
 * @param {string} selector
 */
export const within = (parent, selector) => /** @type {HTMLElement} */ (parent.querySelector(selector));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/**
 * @param {string} className
 * @param {(event: MouseEvent) => void} onClick
 * @param {...(Node | string)} children
 */
export function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.type = "button";
  node.addEventListener("click", onClick);
  return node;
}

/** @type {WeakMap<Element, Map<unknown, HTMLElement>>} */
const nodesByKey = new WeakMap();

/**
 * Makes `parent` hold one node for each item.
 * @template Item
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item) => unknown} keyOf
 * @param {(item: Item) => HTMLElement} create
 * @param {(node: HTMLElement, item: Item) => void} [update]
 */
export function reconcile(parent, items, keyOf, create, update) {
  const before = nodesByKey.get(parent) ?? new Map();
  const after = new Map(items.map((item) => [keyOf(item), before.get(keyOf(item)) ?? create(item)]));
  for (const [key, node] of before) if (!after.has(key)) node.remove();
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const item of items) {
    const node = after.get(keyOf(item));
    update?.(node, item);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  // Moving a node takes its focus away.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  nodesByKey.set(parent, after);
}

/**
 * The same for items that are plain data, and get a new node when they change.
 * @template Item
 * @param {Element} parent
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} create
 */
export const list = (parent, items, create) => reconcile(parent, items, (item) => JSON.stringify(item), create);

/**
 * @param {Element} node
 * @param {string} className
 * @param {string} text
 */
export function label(node, className, text) {
  if (node.className !== className) node.className = className;
  if (node.textContent !== text) node.textContent = text;
}
