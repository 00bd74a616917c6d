import {h} from './dom.js';
import {graph} from './graph.js';
import {badge, button, commit, empty, events, findings, isUnit, name, section, table, target, when} from './parts.js';

// earlier lists the revisions that have worked, before the one that runs.
export function earlier(unit) {
  const worked = (unit.revisions ?? []).filter(revision => ['superseded', 'deployed', 'ReconciliationSucceeded'].includes(revision.status));
  return unit.state === 'Failed' ? worked : worked.filter(revision => !revision.current);
}

function heading(unit) {
  return h('div.hero.card', {'data-state': unit.state},
    h('div.grow', h('div.row', h('h1', unit.id.name), badge(unit.state)),
      h('p.faint', `${unit.id.kind} in ${unit.id.namespace}`, unit.remote && ', for another cluster', unit.parent && [', declared by ', name(unit.parent)]),
      h('dl', h('div', h('dt', 'Wanted'), h('dd', commit(unit.wanted) ?? 'unknown')),
        h('div', h('dt', 'Running'), h('dd', commit(unit.commit ?? unit.revision) ?? (unit.release ? '' : 'nothing yet'), unit.release > 0 && ` Helm revision ${unit.release}`)),
        unit.from && h('div', h('dt', 'From'), h('dd', unit.from)))),
    h('div.row', unit.approvals?.length > 0 && button('approve', unit.id, {primary: true}), button('sync', unit.id),
      button(unit.resumable ? 'resume' : 'pause', unit.id), earlier(unit).length > 0 && button('rollback', unit.id)));
}

function cause(unit) {
  if (unit.state === 'Live' && !unit.unhealthy) return null;
  return h('article.card.need', {'data-state': unit.state === 'Live' ? 'Drifted' : unit.state},
    h('p.message', unit.state === 'Live' ? `Unhealthy: ${unit.unhealthy}` : unit.detail), unit.next && h('p.faint', 'Next: ', unit.next));
}

function members(unit) {
  if (!unit.members.length) return empty('It has applied no object.');
  const paused = new Set((unit.findings ?? []).filter(found => found.pause).map(found => target(found.object)));
  const ailing = member => member.health && member.health !== 'Healthy' ? 0 : 1;
  return table(['Object', 'Health', 'Why', ''], unit.members.toSorted((a, b) => ailing(a) - ailing(b)).map(member => [
    name(member.id), member.health && badge(member.health === 'Healthy' ? 'Live' : member.health, member.health), member.reason,
    !unit.remote && !isUnit(member.id) && button(paused.has(target(member.id)) ? 'resume' : 'pause', member.id),
  ]));
}

function revisions(unit) {
  const isRelease = unit.id.kind === 'HelmRelease', choices = earlier(unit);
  return section(isRelease ? 'Helm revisions' : 'Revisions', table([...isRelease ? ['Revision', 'Chart'] : [], 'Commit', 'Status', 'When', ''], unit.revisions.map(revision => [
    ...isRelease ? [revision.to, revision.chart] : [], commit(revision.commit),
    revision.current ? badge('Live', 'running') : revision.status.replace('ReconciliationSucceeded', 'worked'), revision.time && when(revision.time),
    choices.includes(revision) && button('rollback', unit.id, {to: revision.to}),
  ])));
}

export function unitScreen(o, unit) {
  const picture = graph(o, target(unit.id));
  // Each part has a place of its own, so that one which comes or goes does not move the focus.
  return [
    heading(unit), cause(unit), unit.notes?.map(empty),
    unit.findings?.length > 0 && section('Drift and pauses', findings(unit.findings, found => found.pause && button('resume', found.object))),
    section(`Objects · ${unit.objects}`, members(unit)),
    unit.values?.length > 0 && section('Values', table(['Path', 'Value', 'Origin'], unit.values.map(value => [h('code', value.path), h('code', value.value), value.origin]))),
    unit.revisions?.length > 0 && revisions(unit),
    picture && section('Order', picture),
    section('Lately', unit.events?.length ? events(unit.events) : empty('Nothing has happened yet.'),
      h('p', h('a', {href: '#/timeline?' + new URLSearchParams({target: target(unit.id)})}, 'The whole timeline'))),
  ].map(part => h('div', part));
}
