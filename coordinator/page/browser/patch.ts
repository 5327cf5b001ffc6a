/// <reference lib="dom" />

function patchKeyOf(node: Node): string {
  return node instanceof HTMLElement ? node.id || node.dataset.key || "" : "";
}

function patchElement(old: Element, fresh: Element): void {
  // A chart is drawn by its own code, and whether a `details` is open is up to the reader.
  if (old.matches(".plot")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old instanceof HTMLTemplateElement) old.innerHTML = fresh.innerHTML;
  else patchChildren(old, fresh);
}

/** Children are matched by `id` or `data-key`, and otherwise by their place. */
function patchChildren(holder: Element, fresh: ParentNode): void {
  const news = Array.from(fresh.childNodes);
  const wanted = new Set(news.map(patchKeyOf)).add("");
  const keyed = new Map<string, ChildNode>();
  for (const old of Array.from(holder.childNodes)) {
    if (wanted.has(patchKeyOf(old))) keyed.set(patchKeyOf(old), old);
    else old.remove();
  }
  let next = holder.firstChild;
  for (const node of news) {
    const key = patchKeyOf(node);
    const old = key === "" ? next : keyed.get(key);
    if (!old || old.nodeName !== node.nodeName || patchKeyOf(old) !== key) {
      holder.insertBefore(node, next);
      continue;
    }
    if (old === next) next = next.nextSibling;
    else holder.insertBefore(old, next);
    if (old instanceof Element) patchElement(old, node as Element);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}

/** The text that is selected inside `holder`, and how many of its characters come before that. */
function selectedIn(holder: Element): { text: string; offset: number } {
  const selection = getSelection();
  const range = selection?.isCollapsed === false ? selection.getRangeAt(0) : null;
  if (!range?.intersectsNode(holder)) return { text: "", offset: 0 };
  const lengthUpTo = (node: Node, at: number, otherwise: number): number => {
    if (!holder.contains(node)) return otherwise;
    const before = new Range();
    before.setStart(holder, 0);
    before.setEnd(node, at);
    return before.toString().length;
  };
  const all = holder.textContent!;
  const offset = lengthUpTo(range.startContainer, range.startOffset, 0);
  const end = lengthUpTo(range.endContainer, range.endOffset, all.length);
  return { text: all.slice(offset, end), offset };
}

/** A place between two text nodes is the end of the first, or with `isStart`, the start of the second. */
function placeIn(holder: Element, offset: number, isStart: boolean): [Node, number] {
  const texts = document.createTreeWalker(holder, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const { length } = texts.currentNode as Text;
    if (offset < length + Number(!isStart)) return [texts.currentNode, offset];
    offset -= length;
  }
  return [holder, holder.childNodes.length];
}

/** Selects the occurrence of `text` that is nearest to where it was. */
function reselect(holder: Element, text: string, offset: number): void {
  const all = holder.textContent!;
  const [at] = [all.lastIndexOf(text, offset), all.indexOf(text, offset)].filter((one) => one >= 0)
    .sort((a, b) => Math.abs(a - offset) - Math.abs(b - offset));
  const range = getSelection()!.getRangeAt(0);
  if (holder.contains(range.startContainer)) range.setStart(...placeIn(holder, at!, true));
  if (holder.contains(range.endContainer)) {
    range.setEnd(...placeIn(holder, at! + text.length, false));
  }
}

/**
 * Gives `holder` the content `html`, and keeps the reader's focus, selection and input. If the
 * selected text itself would change, it marks `holder` as held instead, and returns false.
 */
export function patch(holder: Element, html: string): boolean {
  const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
  const { text, offset } = selectedIn(holder);
  if (holder.classList.toggle("held", !content.textContent!.includes(text))) return false;
  patchChildren(holder, content);
  if (text !== "" && selectedIn(holder).text !== text) reselect(holder, text, offset);
  return true;
}

/** Makes a change, and scrolls so that what the reader is looking at stays where it is. */
export function keepingPlace(change: () => void): void {
  if (scrollY === 0) return change();
  const topOf = (element: Element): number => element.getBoundingClientRect().top;
  const selection = getSelection();
  const selected = selection?.isCollapsed === false && selection.anchorNode?.parentElement;
  const inSight = (elements: Element[]): (readonly [Element, number])[] =>
    elements.filter((one) => one.checkVisibility()).map((one) => [one, topOf(one)] as const)
      .filter(([, top]) => top >= 0 && top < innerHeight).sort((a, b) => a[1] - b[1]);
  const anchors = [
    ...inSight(selected ? [selected] : []),
    ...inSight(Array.from(document.querySelectorAll("main :is(h2, figure, tr, li, p, pre)"))),
  ];
  change();
  const [anchor, top] = anchors.find(([one]) => one.isConnected && one.checkVisibility()) ?? [];
  // A scroll of no length would still cut short one that the reader has begun.
  if (anchor && Math.abs(topOf(anchor) - top!) >= 1) scrollBy(0, topOf(anchor) - top!);
}
