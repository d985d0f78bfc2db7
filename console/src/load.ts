// What a view shows is loaded again after each write, so that no two views disagree.

import { useEffect, useState } from "preact/hooks";

export interface Loading<T> {
  data?: T;
  error?: unknown;
  isBusy: boolean;
  reload: () => void;
}

const listeners = new Set<() => void>();
const shared = new Map<string, Promise<unknown>>();

export function announceChange(): void {
  shared.clear();
  for (const listener of listeners) listener();
}

/** One request for all who ask under this `key`, until the next write. */
export function once<T>(key: string, load: () => Promise<T>): Promise<T> {
  if (!shared.has(key)) shared.set(key, load());
  return shared.get(key) as Promise<T>;
}

/** Loads whenever `key` changes. The last data stays until the next is there. */
export function useLoad<T>(key: string, load: () => Promise<T>, { followsWrites = true } = {}): Loading<T> {
  const [round, setRound] = useState(0);
  const [state, setState] = useState<{ data?: T; error?: unknown; key?: string; stamp?: string }>({});
  const reload = () => setRound((it) => it + 1);
  const stamp = `${round} ${key}`;
  useEffect(() => {
    if (followsWrites) listeners.add(reload);
    return () => listeners.delete(reload);
  }, []);
  useEffect(() => {
    let isWanted = true;
    load().then(
      (data) => isWanted && setState({ data, key, stamp }),
      // A failed reload takes away no form that is being filled in.
      (error: unknown) =>
        isWanted && setState((last) => ({ data: last.key === key ? last.data : undefined, error, key, stamp })),
    );
    return () => (isWanted = false);
  }, [stamp]);
  return { ...state, isBusy: state.stamp !== stamp, reload };
}

/** `value`, once it has stayed the same for a moment. */
export function useSettled<T>(value: T, milliseconds = 150): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), milliseconds);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
