// Keeps the screen that the address names true to the cluster.
import {begin} from './actions.js';
import {follow, get, takeToken} from './api.js';
import {h, show} from './dom.js';
import {overviewScreen} from './overview.js';
import {empty, target, tick} from './parts.js';
import {timelineScreen} from './timeline.js';
import {unitScreen} from './unit.js';

const main = document.querySelector('main'), banner = document.querySelector('#banner'), search = document.querySelector('#search');

// A screen is drawn from the overview, and from what its load adds.
let overview, screen;

function route() {
  const [path, rest] = location.hash.slice(2).split('?'), query = new URLSearchParams(rest);
  if (path.startsWith('unit/')) {
    const target = path.slice('unit/'.length);
    return {path, query, title: target, load: () => get('unit', {target}), draw: unit => unit && unitScreen(overview, unit)};
  }
  if (path === 'timeline') {
    return {path, query, title: 'Timeline', load: () => get('timeline', query), draw: list => list && timelineScreen(overview, query, list)};
  }
  const text = query.get('find');
  return {path: '', query, title: 'Overview', load: text && (() => get('search', {text})), draw: matches => overviewScreen(overview, query, matches)};
}

function draw() {
  if (!overview) return;
  const failure = screen.error && h('div.card.empty', h('h1', 'This cannot be shown'), h('p.message', screen.error), h('a', {href: '#/'}, 'Back to the overview'));
  show(main, failure || screen.draw(screen.data) || empty('Loading…'));
  document.title = `${overview.needs.length ? `(${overview.needs.length}) ` : ''}${screen.title} · Holdfast`;
}

// refresh has one request under way at most, and makes another if it was asked meanwhile.
async function refresh(own = screen) {
  own.wanted = true;
  if (own.loading || !own.load) return;
  for (own.loading = true; own.wanted && own === screen;) {
    own.wanted = false;
    await own.load().then(data => Object.assign(own, {data, error: null}), error => { if (!overview?.stale || !own.data) own.error = error.message; });
    if (own === screen) draw();
    own.loadedAt = Date.now();
    await new Promise(resolve => setTimeout(resolve, 500)); // spares the cluster during a rollout
  }
  own.loading = false;
}

function navigate() {
  takeToken();
  const before = screen;
  screen = route();
  if (before?.path === screen.path) screen.data = before.data;
  else if (before && !screen.query.has('find')) {
    main.replaceChildren();
    main.focus({preventScroll: true});
    scrollTo(0, 0);
  }
  if (document.activeElement !== search) search.value = screen.query.get('find') ?? '';
  document.querySelector('#to-overview').ariaCurrent = screen.path === '' ? 'page' : null;
  document.querySelector('#to-timeline').ariaCurrent = screen.path === 'timeline' ? 'page' : null;
  draw();
  refresh();
}

function warn(why) {
  banner.hidden = !why;
  show(banner, why && (overview ? `This may be out of date, since ${why}` : why));
  if (!overview) show(main, empty('Nothing has been loaded.'));
}

addEventListener('hashchange', navigate);
addEventListener('keydown', event => {
  if (event.key === '/' && !event.target.matches('input, select')) {
    event.preventDefault();
    search.focus();
  }
});
search.addEventListener('input', () => {
  history[screen.query.has('find') ? 'replaceState' : 'pushState'](null, '', search.value ? '#/?' + new URLSearchParams({find: search.value}) : '#/');
  navigate();
});
main.addEventListener('click', ({target}) => target.dataset.verb && begin(target.dataset));
main.addEventListener('change', ({target}) => {
  const query = new URLSearchParams(screen.query);
  query.set(target.dataset.query, target.value);
  location.hash = `#/${screen.path}?${query}`;
});

navigate();
setInterval(tick, 1000);
follow(news => {
  // A unit's objects can change with no news of its own, so its page is also loaded again now and then.
  const entry = o => JSON.stringify(o?.units.find(unit => screen.path === 'unit/' + target(unit.id)));
  const changed = news.journaled !== overview?.journaled || screen.error || entry(news) !== entry(overview) || screen.path.startsWith('unit/') && Date.now() - screen.loadedAt > 10_000;
  overview = news;
  warn(news.stale);
  draw();
  if (changed) refresh();
}, warn);
