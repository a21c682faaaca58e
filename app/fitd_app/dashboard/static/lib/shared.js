/** Values that outlive a page. */

import { useEffect, useState } from "preact/hooks";

/** `use` is a hook that gives the value, and draws its component again after each `set`. */
export function shared(value) {
  const listeners = new Set();
  return {
    get: () => value,
    set(changed) {
      value = changed;
      for (const listener of listeners) listener(value);
    },
    use() {
      const [, show] = useState(value);
      useEffect(() => {
        listeners.add(show);
        show(value);
        return () => listeners.delete(show);
      }, []);
      return value;
    },
  };
}

/** Refusals and warnings whose own place on the screen is gone. They stay on every page until they are dismissed. */
export const news = shared([]);
export const tell = (...notices) => news.set([...news.get(), ...notices]);
