// Builds elements, and updates a page in place so that focus, selection and typing survive.
//
// Strings only ever become text nodes or attribute values. Nothing here parses markup.

/**
 * @typedef {Node | string | false | null | undefined} Leaf
 * @typedef {Leaf | (Leaf | Leaf[])[]} Child
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes
 */

const HANDLERS = [
  "onclick", "onchange", "oninput", "onsubmit", "onkeydown", "onblur", "onpointerdown", "onpointermove", "onpointerleave",
];
const SVG_TAGS = ["svg", "path", "rect"];

/**
 * Makes an element. Siblings that may change places each need a `data-key`.
 * @param {string} selector A tag and any classes, as in `p.muted.small`.
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length > 0) element.setAttribute("class", classes.join(" "));
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) Reflect.set(element, name, value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodes(children));
  return element;
}

/**
 * Makes the element with this id hold `children`, changing as little as it can.
 * @param {string} id
 * @param {Child[]} children
 */
export function render(id, ...children) {
  const around = ancestry(document.activeElement);
  updateChildren(byId(id), nodes(children));
  if (around.length > 0 && document.activeElement === document.body) refocus(around);
}

/**
 * The element and those around it, from the inside out, short of the body.
 * @param {Element | null} element
 * @returns {Element[]}
 */
function ancestry(element) {
  return element && element !== document.body ? [element, ...ancestry(element.parentElement)] : [];
}

/**
 * Gives the focus back to an element that was moved, or to the nearest control if it is gone.
 * @param {Element[]} around
 */
function refocus(around) {
  const controls = around.filter((element) => element.isConnected)
    .map((element, depth) => (depth === 0 && element === around[0] ? element : element.querySelector("button, a[href]")));
  /** @type {HTMLElement | undefined} */ (controls.find(Boolean))?.focus({ preventScroll: true });
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * A submit handler that is given the form's fields instead of leaving the page.
 * @param {(fields: Record<string, string>) => unknown} handle
 */
export function submitted(handle) {
  return (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const data = new FormData(/** @type {HTMLFormElement} */ (event.currentTarget));
    return handle(Object.fromEntries([...data].map(([name, value]) => [name, String(value)])));
  };
}

/** @param {Child[]} children */
function nodes(children) {
  return children.flat(2).flatMap((child) => {
    if (!child) return [];
    return typeof child === "string" ? document.createTextNode(child) : child;
  });
}

/**
 * @param {Element} parent
 * @param {Node[]} wanted
 */
function updateChildren(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes], identity);
  const kept = wanted.map((node) => {
    const old = spare.get(identity(node))?.shift();
    if (old) update(old, node);
    return old ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Only a node of the same identity is reused, so a button never comes to act on another row.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.classList[0]} ${node.getAttribute("data-key")}`;
}

/**
 * @param {Node} old
 * @param {Node} fresh
 */
function update(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // A field keeps what the user chose, unless the page now has another value for it.
  if (old.getAttribute("value") !== fresh.getAttribute("value")) Reflect.set(old, "value", Reflect.get(fresh, "value"));
  if (!old.hasAttribute("selected") && fresh.hasAttribute("selected")) Reflect.set(old, "selected", true);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) Reflect.set(old, name, Reflect.get(fresh, name));
  updateChildren(old, [...fresh.childNodes]);
}
