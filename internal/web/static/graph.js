// Draws who declares whom, and who waits for whom, from left to right.
import {h} from './dom.js';
import {target, unitHref} from './parts.js';

const width = 168, height = 42, across = 224, down = 54, most = 60;

// choose picks the units to draw: all of a small fleet, and otherwise those that matter most, with their parents.
function choose(units, edges, focus) {
  const linked = new Set(edges.filter(edge => focus ? edge.from === focus || edge.to === focus : edge.waits).flatMap(edge => [edge.from, edge.to]));
  if (!focus && units.size <= most) return new Set(units.keys());
  const rank = key => key === focus ? 0 : (units.get(key).state === 'Live' ? 2 : 1);
  const wanted = [...units.keys()].filter(key => linked.has(key) || !focus && rank(key) < 2).sort((a, b) => rank(a) - rank(b));
  const chosen = new Set();
  for (let key of wanted) {
    if (chosen.size >= most) break;
    for (; units.has(key) && !chosen.has(key); key = units.get(key).parent && target(units.get(key).parent)) chosen.add(key);
  }
  return chosen;
}

// place puts each unit to the right of all that come before it, and as near to their height as there is room.
function place(keys, edges) {
  const before = Map.groupBy(edges, edge => edge.to);
  const places = new Map(), free = [];
  const visit = key => {
    if (places.has(key)) return places.get(key);
    places.set(key, null); // a circle ends here
    const earlier = (before.get(key) ?? []).map(edge => visit(edge.from)).filter(Boolean);
    const column = Math.max(-1, ...earlier.map(at => at.column)) + 1;
    const row = Math.max(free[column] ?? 0, earlier.findLast(at => at.column === column - 1)?.row ?? 0);
    free[column] = row + 1;
    places.set(key, {column, row, x: 4 + column * across, y: 4 + row * down});
    return places.get(key);
  };
  keys.forEach(visit);
  return places;
}

function curve(from, to) {
  const x1 = from.x + width, y1 = from.y + height / 2, x2 = to.x - 3, y2 = to.y + height / 2, bend = (across - width) / 2;
  if (to.column - from.column <= 1) return `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}`;
  // A long edge runs in the gap under a row, and not through its boxes.
  const lane = to.y + (height + down) / 2;
  return `M${x1} ${y1}C${x1 + bend} ${y1} ${x1 + bend} ${lane} ${x1 + 2 * bend} ${lane}H${x2 - 2 * bend}C${x2 - bend} ${lane} ${x2 - bend} ${y2} ${x2} ${y2}`;
}

const clip = (text, length) => text.length > length ? text.slice(0, length - 1) + '…' : text;

export function graph(overview, focus) {
  const units = new Map(overview.units.map(unit => [target(unit.id), unit]));
  const all = [
    ...overview.units.filter(unit => unit.parent).map(unit => ({from: target(unit.parent), to: target(unit.id)})),
    ...overview.waits.map(wait => ({from: target(wait.for), to: target(wait.unit), waits: true, active: wait.active})),
  ].filter(edge => units.has(edge.from) && units.has(edge.to));
  const chosen = choose(units, all, focus);
  const parentOf = key => units.get(key).parent && target(units.get(key).parent), drawn = all.filter(edge => chosen.has(edge.from) && chosen.has(edge.to));
  // A unit that comes after a sibling needs no line of its own from their parent.
  const followers = new Set(drawn.filter(edge => edge.waits && parentOf(edge.from) === parentOf(edge.to)).map(edge => edge.to));
  const edges = drawn.filter(edge => edge.waits || !followers.has(edge.to));
  if (!edges.length) return null;
  const places = place([...units.keys()].filter(key => chosen.has(key)), edges);
  const size = (axis, extent) => Math.max(...[...places.values()].map(at => at[axis])) + extent + 10;
  return h('figure.card',
    h('div.canvas', h('svg', {width: size('x', width), height: size('y', height), role: 'group', 'aria-label': 'Which unit declares, and waits for, which'},
      h('defs', h('marker', {id: 'arrow', viewBox: '0 0 8 8', refX: 6, refY: 4, markerWidth: 6, markerHeight: 6, orient: 'auto'}, h('path', {d: 'M0 0L8 4L0 8z'}))),
      edges.map(edge => h(edge.active ? 'path.edge.waits.active' : edge.waits ? 'path.edge.waits' : 'path.edge', {d: curve(places.get(edge.from), places.get(edge.to))})),
      [...places].map(([key, {x, y}]) => {
        const {id, state} = units.get(key);
        return h('svg:a.node', {href: unitHref(id), 'data-state': state, 'aria-label': `${key}, ${state}`, 'aria-current': key === focus && 'page'},
          h('svg:title', key), h('rect', {x, y, width, height, rx: 8}), h('circle', {cx: x + 15, cy: y + height / 2, r: 4.5}),
          h('text', {x: x + 28, y: y + 18}, clip(id.name, 18)), h('text.faint', {x: x + 28, y: y + 33}, `${key.split('/')[0]} · ${state}`));
      }))),
    h('figcaption', 'A line leads to a unit that another declares. An arrow leads to one that has to wait.',
      !focus && chosen.size < units.size && ` Drawn are ${chosen.size} of ${units.size}: those that are not live, and dependencies.`));
}
