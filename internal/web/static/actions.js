// Every action is a dialog that shows its effect and its command first.
import {get, post} from './api.js';
import {h, show} from './dom.js';
import {badge, empty, events, findings, name, short, titleOf} from './parts.js';
import {earlier} from './unit.js';

const dialog = document.querySelector('dialog');
const lengths = [['30m', '30 minutes'], ['2h', '2 hours'], ['24h', 'A day'], ['forever', 'Until it is resumed']];

// open is the action in the dialog. An answer that comes for an earlier one is dropped.
let open;

function choice(label, key, choices) {
  return h('label', label, h('select', {name: key}, choices.map(([value, text]) => h('option', {value, selected: value === open.action[key]}, text))));
}

function form({action: {verb}, revisions = []}) {
  return h('div.form',
    verb === 'pause' && choice('For', 'for', lengths),
    verb === 'rollback' && choice('To', 'to', revisions.map(r => [r.to, r.chart ? `Revision ${r.to}, chart ${r.chart} ${short(r.commit)}` : short(r.commit)])),
    ['pause', 'rollback'].includes(verb) && h('label', 'Reason', h('input', {name: 'reason', placeholder: 'For whoever looks next', autocomplete: 'off'})));
}

function preview(effect) {
  return [
    effect.says.map(text => h('p', text)),
    effect.approvals?.map(approval => h('article.card.need', {'data-state': 'Held'}, name(approval.unit), h('p.message', approval.what))),
    effect.undoes && [h('h2', 'It undoes these edits'), findings(effect.undoes)],
    effect.reverts && [h('h2', 'It takes back'), events(effect.reverts)],
    h('pre', effect.command),
  ];
}

function result(outcome) {
  return [
    h('p.message', badge(outcome.state), ' ', outcome.says),
    outcome.trouble?.slice(0, 10).map(unit => h('article.card.need', {'data-state': unit.state}, name(unit.id), h('p.message', unit.detail))),
    outcome.events && events(outcome.events.slice(-50), true),
  ];
}

function draw() {
  const {action, effect, outcome, error, busy} = open;
  show(dialog, h('h1', {id: 'dialog-title'}, `${titleOf(action.verb)} ${action.target || 'everything'}`), h('div', !outcome && !busy && form(open)),
    h('div.effect', {'aria-live': 'polite'},
      error ? h('p.error', error) : outcome ? result(outcome) : busy ? empty('Working… You can close this; it goes on.') : effect ? preview(effect) : empty('Looking…')),
    h('div.row', h('span.grow'), h('button', {type: 'button', value: 'close'}, outcome || busy ? 'Close' : 'Cancel'),
      !outcome && h('button.primary', {type: 'button', value: 'confirm', disabled: !effect || busy || !!error}, titleOf(action.verb))));
}

// settle runs a step of the open action, and shows what comes of it unless a later step has begun.
async function settle(step) {
  const own = open, turn = own.turn = Symbol();
  const news = await step(own).catch(error => ({error: error.message, busy: false}));
  if (own === open && own.turn === turn) {
    Object.assign(own, {error: null}, news);
    draw();
  }
}

const look = async own => ({effect: await post('preview', own.action)});

export function begin({verb, target, to}) {
  open = {action: {verb, target, to, for: verb === 'pause' ? lengths[0][0] : undefined}};
  dialog.replaceChildren();
  draw();
  dialog.showModal();
  settle(async own => {
    if (verb === 'rollback') {
      own.revisions = earlier(await get('unit', {target}));
      own.action.to ??= own.revisions[0]?.to;
    }
    return look(own);
  });
}

dialog.addEventListener('input', ({target}) => {
  open.action[target.name] = target.value;
  // A new choice cannot be confirmed until its effect is shown.
  if (target.matches('select')) {
    open.effect = null;
    draw();
  }
  settle(look);
});

dialog.addEventListener('click', ({target}) => {
  const pressed = target.matches('button') && target.value;
  if (pressed === 'close' || target.closest('a')) dialog.close();
  if (pressed === 'confirm') {
    open.busy = true;
    draw();
    settle(async own => ({busy: false, outcome: await post('act', {...own.action, approvals: own.effect.approvals})}));
  }
});
