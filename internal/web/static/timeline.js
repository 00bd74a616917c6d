import {h} from './dom.js';
import {empty, events, target} from './parts.js';

const periods = [['', 'Any time'], ['15m', 'Last 15 minutes'], ['1h', 'Last hour'], ['24h', 'Last day'], ['168h', 'Last week']];

function filter(key, label, choices, query) {
  return h('select', {'data-query': key, 'aria-label': label},
    choices.map(([value, text]) => h('option', {value, selected: value === (query.get(key) ?? '')}, text)));
}

export function timelineScreen(o, query, list) {
  const units = [['', 'All units'], ...o.units.map(unit => [target(unit.id), target(unit.id)])];
  return [
    h('div.row.title', h('h1.grow', 'Timeline'), filter('target', 'Unit', units, query), filter('since', 'Time', periods, query)),
    list.length ? events(list, true) : empty('Nothing happened in this time.'),
    list.length >= 300 && empty('These are the newest 300. Choose a unit for more.'),
  ];
}
