// Where a view gets its data: from Python in a notebook, or from answers stored in an exported page.
//
// `ask` is for questions whose answers never change, and is all that a page can do; `call` needs Python.

const ANSWERS_KEPT = 64;
const PATIENCE_MS = 4000;
const KERNEL_GONE = "The kernel that made this view has been restarted or shut down. Run the cell again.";

export function liveSource(model) {
  const waiting = new Map();
  const kept = new Map();
  const prefix = Math.random().toString(36).slice(2);
  let sent = 0;

  function receive(message, buffers) {
    const request = waiting.get(message.id);
    if (!request) return;
    if (message.progress) return request.onProgress?.(message.progress);
    waiting.delete(message.id);
    clearTimeout(request.timer);
    source.onWaiting(waiting.size > 0, false);
    if (message.error) request.reject(new Error(message.error));
    else request.resolve(JSON.parse(new TextDecoder().decode(buffers[0])));
  }

  function send(question, { buffers, onProgress } = {}) {
    return new Promise((resolve, reject) => {
      const id = `${prefix}${sent++}`;
      const timer = onProgress ? 0 : setTimeout(() => source.onWaiting(true, true), PATIENCE_MS);
      waiting.set(id, { resolve, reject, onProgress, timer });
      source.onWaiting(true, false);
      try {
        model.send({ id, question }, undefined, buffers);
      } catch {
        // What was asked earlier will get no answer either.
        for (const id of [...waiting.keys()]) receive({ id, error: KERNEL_GONE });
      }
    });
  }

  const source = {
    live: true,
    /** Told whether answers are outstanding, and whether one is overdue. */
    onWaiting() {},
    send,
    call: (...question) => send(question),
    ask(...question) {
      const key = JSON.stringify(question);
      const answer = kept.get(key) ?? send(question);
      kept.delete(key);
      kept.set(key, answer);
      if (kept.size > ANSWERS_KEPT) kept.delete(kept.keys().next().value);
      answer.catch(() => kept.delete(key));
      return answer;
    },
    /** Start afresh, with the answers that came with the view as [question, answer] pairs. */
    reset(answers) {
      kept.clear();
      for (const [question, answer] of answers) kept.set(JSON.stringify(question), Promise.resolve(answer));
    },
    close: () => model.off("msg:custom", receive),
  };
  model.on("msg:custom", receive);
  return source;
}

/** What an exported page holds. */
export async function pageData() {
  const packed = atob(document.getElementById("trace").textContent);
  const bytes = Uint8Array.from(packed, (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

export function storedSource(answers) {
  const stored = new Map(answers.map(([question, ...outcome]) => [JSON.stringify(question), outcome]));
  async function ask(...question) {
    const [answer, error] = stored.get(JSON.stringify(question)) ?? [null, "This needs a running notebook."];
    if (error) throw new Error(error);
    return answer;
  }
  return { live: false, ask, call: ask };
}
