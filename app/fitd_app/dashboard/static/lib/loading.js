/** Hooks that read from the API and act on it. */

import { useEffect, useRef, useState } from "preact/hooks";
import { get } from "./api.js";
import { tell } from "./shared.js";

export const BUSY_MS = 1000;
export const IDLE_MS = 5000;
const [FIRST_RETRY_MS, LONGEST_RETRY_MS] = [1000, 20_000];

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const visible = () =>
  document.hidden && new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));

/**
 * Runs `load(key, signal, previous)` for each new `key` but null, and again after `every(data)` ms, if that is
 * a number. It sits out an outage, keeping the last data, and asks nothing while the tab is hidden.
 */
export function useLoaded(key, { load = get, every = () => null } = {}) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  const own = state.key === key ? state : {};
  useEffect(() => {
    const controller = new AbortController();
    const { signal } = controller;
    async function follow(data) {
      for (let retry = 0; !signal.aborted;) {
        let error;
        try {
          data = await load(key, signal, data);
        } catch (caught) {
          error = caught;
          if (!error.passing) data = undefined;
        }
        if (signal.aborted) return;
        setState({ key, data, error });
        retry = error ? Math.min(2 * retry || FIRST_RETRY_MS, LONGEST_RETRY_MS) : 0;
        const pause = error ? error.passing && retry : every(data);
        if (!pause) return;
        await sleep(pause);
        await visible();
      }
    }
    if (key === null) setState({});
    else follow(own.data);
    return () => controller.abort();
  }, [key, round]);
  return { data: own.data, error: own.error, reload: () => setRound((count) => count + 1) };
}

/** `run` calls `perform`, one call at a time, and keeps its result or its error, even if the user has left. */
export function useAction(perform) {
  const [state, setState] = useState({});
  const isShown = useRef(true);
  useEffect(() => () => (isShown.current = false), []);
  async function run(...given) {
    if (state.busy) return;
    setState({ busy: true, result: state.result });
    try {
      setState({ result: await perform(...given) });
    } catch (error) {
      if (isShown.current) setState({ error });
      else if (error.status !== 401) tell({ message: `What you began on another page failed. ${error.message}` });
    }
  }
  function submit(event) {
    event.preventDefault();
    run(new FormData(event.currentTarget));
  }
  return { ...state, run, submit };
}
