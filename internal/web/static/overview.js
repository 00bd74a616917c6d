import {h} from './dom.js';
import {graph} from './graph.js';
import {badge, button, commit, count, empty, isUnit, name, section, table, target, unitHref, when} from './parts.js';

const headlines = {
  Live: 'Everything is live', Failed: 'Something has failed', Drifted: 'The cluster differs from Git', Held: 'Something is held back',
  Paused: 'Something is paused', Progressing: 'Rolling out', Waiting: 'Rolling out',
};

function hero(o) {
  const states = Map.groupBy(o.units, unit => unit.state);
  return h('div.hero.card', {'data-state': o.state},
    h('div.grow', h('h1', headlines[o.state]), h('p.message', o.verdict),
      h('div.row', [...states].map(([state, units]) => badge(state, `${units.length} ${state}`)), o.checkedAt && h('span.faint', 'Git checked ', when(o.checkedAt)))),
    button('sync', null, {text: 'Sync all'}));
}

function remedy(need) {
  if (need.approvable) return button('approve', need.id, {primary: true});
  if (need.until || need.detail === 'suspended' || /^(paused|rolled back)/.test(need.detail)) return button('resume', need.id);
  if (need.state === 'Drifted' || !isUnit(need.id)) return button('sync', need.id);
  return h('a.button', {href: unitHref(need.id)}, 'Open');
}

function needs(list) {
  const most = 20;
  return section(`Needs you · ${list.length}`, list.slice(0, most).map(need => {
    const state = need.state === 'Live' ? 'Drifted' : need.state;
    return h('article.card.need', {'data-state': state},
      h('div.row', badge(state, need.state === 'Live' ? 'Unhealthy' : state), name(need.id), need.until && when(need.until, 'left'),
        need.affects > 0 && h('span.faint', `holds up ${count(need.affects, 'unit')}`), h('span.grow'), remedy(need)),
      h('p.message.clamped', need.detail), need.next && h('p.faint', 'Next: ', need.next));
  }), list.length > most && empty(`And ${list.length - most} more, in the tree below.`));
}

function tree(o, units, nested) {
  const depths = new Map(), waits = Map.groupBy(o.waits, wait => target(wait.unit));
  return h('div.tree', table(['Unit', 'State', 'Commit', 'Detail'], units.map(unit => {
    const key = target(unit.id), depth = nested && unit.parent ? (depths.get(target(unit.parent)) ?? -1) + 1 : 0;
    depths.set(key, depth);
    const after = waits.get(key)?.map(wait => wait.for.name).join(', ');
    return [
      h('div.indent', {'data-depth': Math.min(depth, 5)}, name(unit.id)), badge(unit.state), commit(unit.commit ?? unit.revision),
      h('div.line', {title: unit.detail}, unit.detail, unit.unhealthy && ` Unhealthy: ${unit.unhealthy}`, after && unit.state === 'Live' && `${unit.detail ? '; ' : ''}after ${after}`),
    ];
  })));
}

function found(o, text, matches) {
  const has = value => value?.toLowerCase().includes(text.toLowerCase());
  const subjects = new Map(o.sources.map(source => [source.revision, source.subject]));
  const units = o.units.filter(unit => [target(unit.id), unit.state, unit.commit, unit.wanted, subjects.get(unit.commit)].some(has));
  return [
    h('h1', `Results for “${text}”`),
    units.length > 0 && section('Units', tree(o, units)),
    matches?.length > 0 && section('Objects', table(['Object', 'Unit'], matches.map(match => [name(match.id), name(match.unit)]))),
    !units.length && matches?.length === 0 && empty('No unit, object or commit matches.'),
  ];
}

export function overviewScreen(o, query, matches) {
  if (!o.units.length) {
    return h('div.card.empty', h('h1', 'Nothing is deployed here yet'), h('p', 'Point Holdfast at a repository:'), h('code', 'holdfast install --image IMAGE --url URL'));
  }
  if (query.get('find')) return found(o, query.get('find'), matches);
  const picture = graph(o);
  return [hero(o), h('div', o.needs.length > 0 && needs(o.needs)), h('div', picture && section('Order', picture)), section(`Units · ${o.units.length}`, tree(o, o.units, true))];
}
