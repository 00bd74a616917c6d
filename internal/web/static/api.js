// The token comes once, in the part of the address that is never sent. It is kept for this origin alone, so links work in new tabs.
export function takeToken() {
  const given = location.hash.match(/^#token=(\w+)/);
  if (given) {
    localStorage.setItem('token', given[1]);
    history.replaceState(null, '', '#/');
  }
}

async function send(path, options) {
  const response = await fetch('api/' + path, {...options, headers: {Authorization: 'Bearer ' + localStorage.getItem('token')}})
    .catch(() => { throw new Error('holdfast ui does not answer; is it still running?'); });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response;
}

export const get = async (path, query) => (await send(path + '?' + new URLSearchParams(query))).json();
export const post = async (path, body) => (await send(path, {method: 'POST', body: JSON.stringify(body)})).json();

// follow passes on each overview, and connects again after a break. A hidden tab gives its connection up, since a browser has only six.
export async function follow(each, broken) {
  let connection;
  document.addEventListener('visibilitychange', () => document.hidden && connection.abort());
  for (;;) {
    connection = new AbortController();
    // An overview comes every few seconds, so silence is a connection that hangs.
    const expect = () => setTimeout(() => { broken('holdfast ui has gone silent'); connection.abort(); }, 10_000);
    let silence = expect();
    try {
      const reader = (await send('overview', {signal: connection.signal})).body.pipeThrough(new TextDecoderStream()).getReader();
      for (let rest = '', chunk; !(chunk = await reader.read()).done;) {
        clearTimeout(silence);
        silence = expect();
        const lines = (rest + chunk.value).split('\n');
        rest = lines.pop();
        if (lines.length) each(JSON.parse(lines.at(-1)));
      }
    } catch (error) {
      if (!connection.signal.aborted) broken(error instanceof TypeError ? 'the connection to holdfast ui is lost' : error.message);
    }
    clearTimeout(silence);
    do await new Promise(resolve => setTimeout(resolve, 500)); while (document.hidden);
  }
}
