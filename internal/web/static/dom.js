// Elements are only ever made here, and strings only ever become text, so nothing from the cluster can be markup.

const svgTags = new Set(['svg', 'g', 'path', 'rect', 'circle', 'text', 'defs', 'marker']);

// h('a.button', {href}, 'Go') makes an element. Attributes and children that are false, null or undefined are left out.
export function h(name, ...rest) {
  const [tag, ...classes] = name.split('.');
  const element = svgTags.has(tag) || tag.startsWith('svg:')
    ? document.createElementNS('http://www.w3.org/2000/svg', tag.replace('svg:', ''))
    : document.createElement(tag);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.setAttribute('class', classes.join(' '));
  for (const [key, value] of Object.entries(attributes)) {
    if (value !== false && value != null) element.setAttribute(key, value === true ? '' : value);
  }
  for (const child of rest.flat(Infinity)) {
    if (child !== false && child != null && child !== '') element.append(child);
  }
  return element;
}

// show makes the children of an element equal to the given ones. It keeps the nodes that it can, and so focus and scrolling.
export function show(parent, ...children) {
  morph(parent, h('div', children));
}

function morph(old, wanted) {
  const fresh = [...wanted.childNodes];
  const present = [...old.childNodes];
  present.slice(fresh.length).forEach(node => node.remove());
  fresh.forEach((node, i) => {
    const have = present[i];
    if (!have) old.append(node);
    else if (have.isEqualNode(node)) return;
    else if (have.nodeName !== node.nodeName || have.nodeType === Node.TEXT_NODE) have.replaceWith(node);
    else {
      for (const {name} of [...have.attributes]) if (!node.hasAttribute(name)) have.removeAttribute(name);
      for (const {name, value} of node.attributes) if (have.getAttribute(name) !== value) have.setAttribute(name, value);
      morph(have, node);
    }
  });
}
