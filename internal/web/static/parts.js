// What more than one screen shows.
import {h} from './dom.js';

const shortKinds = {Kustomization: 'ks', HelmRelease: 'hr'};

export const target = id => [shortKinds[id.kind] ?? id.kind.toLowerCase(), id.namespace, id.name].filter(Boolean).join('/');
export const isUnit = id => id.kind in shortKinds;
export const unitHref = id => '#/unit/' + target(id);
export const short = revision => revision?.includes(':') ? revision.split(':').at(-1).slice(0, 7) : revision ?? '';
export const count = (n, noun) => `${n} ${noun}${n === 1 ? '' : 's'}`;
export const badge = (state, text = state) => h('span.badge', {'data-state': state}, text);
export const commit = revision => revision && h('code.commit', {title: revision}, short(revision));
export const section = (title, ...content) => h('section', h('h2', title), content);
export const empty = text => h('p.empty', text);

export function name(id) {
  const parts = [h('span.kind', {title: id.kind}, shortKinds[id.kind] ?? id.kind), id.namespace && h('span.faint', id.namespace + '/'), id.name];
  return isUnit(id) ? h('a.name', {href: unitHref(id)}, parts) : h('span.name', parts);
}

const verbs = {sync: 'Sync', pause: 'Pause', resume: 'Resume', rollback: 'Roll back', approve: 'Approve'};

export function button(verb, id, {primary, text = verbs[verb], to} = {}) {
  return h(primary ? 'button.primary' : 'button', {type: 'button', 'data-verb': verb, 'data-target': id ? target(id) : '', 'data-to': to}, text);
}

export const titleOf = verb => verbs[verb];

function span(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'm']].find(([size]) => seconds >= size * (size > 60 ? 2 : 1)) ?? [1, 's'];
  return Math.floor(seconds / size) + unit;
}

const relative = {
  ago: time => span(Math.max(0, Date.now() - time) / 1000) + ' ago',
  left: time => span(Math.max(0, time - Date.now()) / 1000) + ' left',
};

export function when(time, how = 'ago') {
  return h('time', {datetime: time, title: new Date(time).toLocaleString(), 'data-how': how}, relative[how](new Date(time)));
}

export function tick() {
  for (const element of document.querySelectorAll('time[data-how]')) {
    const text = relative[element.dataset.how](new Date(element.dateTime));
    if (element.textContent !== text) element.textContent = text;
  }
}

// table gives each cell its heading too, which a narrow screen shows in its place.
export function table(headings, rows) {
  return h('table.card', h('thead', h('tr', headings.map(heading => h('th', {scope: 'col'}, heading)))),
    h('tbody', rows.map(cells => h('tr', cells.map((cell, i) => h('td', {'data-heading': headings[i]}, cell))))));
}

// fields shows what differs between Git and the cluster.
export function fields(list, live = 'Live') {
  return (list ?? []).filter(field => field.path).map(field => h('div.field',
    h('div', h('code', field.path), h('span.faint', ` ${field.edit}`, field.by && ` by ${field.by}`, field.why && `; left, since ${field.why}`)),
    field.applied && h('div.git', h('span', 'Git'), h('code', field.applied)),
    field.live && h('div.live', h('span', live), h('code', field.live))));
}

export function findings(list, action = () => null) {
  return list.map(found => h('article.card.finding',
    h('div.row', name(found.object), found.contested && badge('Failed', 'Contested'), found.pause && badge('Paused'),
      found.pause && found.pause.until !== 'forever' && when(found.pause.until, 'left'),
      found.fields?.some(field => !field.path) && h('span.faint', 'deleted'), h('span.grow'), action(found)),
    found.error && h('p.message', found.error), fields(found.fields)));
}

const eventStates = {failure: 'Failed', fight: 'Failed', drift: 'Drifted', heal: 'Live', hold: 'Held', rollback: 'Held', pause: 'Paused', delete: 'Waiting'};

export function events(list, withUnit) {
  return h('ol.events.card', list.toReversed().map(event => h('li',
    h('div.when', when(event.time)), h('div', badge(eventStates[event.kind] ?? 'Progressing', event.kind)),
    h('div.what', h('div.row', withUnit && name(event.unit), event.object && name(event.object), withUnit && commit(event.revision)),
      h('p.message', event.message), fields(event.fields, 'Was')))));
}
