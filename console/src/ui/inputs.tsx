// The inputs for single values. One that is empty gives `undefined`.

import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { languages } from "../messages";
import type { Values } from "../types";

export interface InputProps<T = any> {
  value: T | null | undefined;
  set: (value: T | undefined) => void;
  label: string;
  attributes: { id: string; required?: boolean; "aria-invalid"?: boolean; "aria-describedby"?: string };
}

/** `render` is no component, as it is made anew each time; what needs state returns one. */
export interface Input<T = any> {
  layout?: "check" | "group";
  render: (props: InputProps<T>) => ComponentChildren;
}

export const text = (more: Values = {}): Input<string> => ({
  render: ({ value, set, attributes }) => (
    <input
      autocomplete="off"
      {...attributes}
      {...more}
      value={value ?? ""}
      onInput={(it) => set(it.currentTarget.value || undefined)}
    />
  ),
});

/** For what is no prose: a username, a key or a URL. */
export const word = text({ autocapitalize: "none", spellcheck: false });
/** Not `type="email"`, which refuses letters outside ASCII. */
export const email = text({ inputmode: "email", autocapitalize: "none", spellcheck: false });
export const newPassword = text({ type: "password", autocomplete: "new-password" });

export const area = (rows = 3): Input<string> => ({
  render: ({ value, set, attributes }) => (
    <textarea
      {...attributes}
      rows={rows}
      value={value ?? ""}
      onInput={(it) => set(it.currentTarget.value || undefined)}
    />
  ),
});

export const check: Input<boolean> = {
  layout: "check",
  render: ({ value, set, attributes }) => (
    <input
      type="checkbox"
      {...attributes}
      required={false}
      checked={Boolean(value)}
      onChange={(it) => set(it.currentTarget.checked)}
    />
  ),
};

/** Each option is a value and its label. A value that is none of them is offered too, and so is not lost. */
export const choice = (options: [unknown, string][]): Input => ({
  render({ value, set, attributes }) {
    const keyOf = (it: unknown) => (it === undefined || it === null ? "" : JSON.stringify(it));
    const isKnown = options.some(([it]) => keyOf(it) === keyOf(value));
    const all = isKnown ? options : [[value, String(value ?? "")] as const, ...options];
    return (
      <select
        {...attributes}
        value={keyOf(value)}
        onChange={({ currentTarget: it }) => set(it.value ? JSON.parse(it.value) : undefined)}
      >
        {all.map(([it, label]) => (
          <option value={keyOf(it)}>{label}</option>
        ))}
      </select>
    );
  },
});

/** `none` is the label for choosing no language, where that is allowed. */
export const language = (none?: string): Input => ({
  render: (props) => choice(none === undefined ? languages() : [[undefined, none], ...languages()]).render(props),
});

interface Notation<T> {
  write: (value: T) => string;
  /** Throws what is wrong with the text. */
  read: (text: string) => T | undefined;
  rows?: number;
  more?: Values;
}

/** Keeps the text as it is typed, while the form gets what that means. */
function Written<T>({ value, set, attributes, notation }: InputProps<T> & { notation: Notation<T> }): VNode {
  const [typed, setTyped] = useState(value === undefined || value === null ? "" : notation.write(value));
  function onInput({ currentTarget: input }: { currentTarget: HTMLInputElement | HTMLTextAreaElement }) {
    setTyped(input.value);
    try {
      set(notation.read(input.value));
      input.setCustomValidity("");
    } catch (error) {
      input.setCustomValidity((error as Error).message);
    }
  }
  const all = { ...attributes, ...notation.more, value: typed, onInput, spellcheck: false };
  return notation.rows ? <textarea rows={notation.rows} {...all} /> : <input autocomplete="off" {...all} />;
}

export const written = <T,>(notation: Notation<T>): Input<T> => ({
  render: (props) => <Written {...props} notation={notation} />,
});

/** A browser would round a whole number past 53 bits without a word. */
function exact(value: unknown): unknown {
  if (Number.isInteger(value) && !Number.isSafeInteger(value))
    throw new Error("This number is too large to be sent exactly.");
  return value;
}

export const number = (more: Values = {}): Input<number> =>
  written({
    write: String,
    read: (it) => (it ? (exact(Number(it)) as number) : undefined),
    more: { type: "number", step: "any", ...more },
  });

export const lines = (read: (line: string) => unknown = String): Input<unknown[]> =>
  written({
    write: (all) => all.join("\n"),
    read: (it) => it.split("\n").flatMap((line) => (line.trim() ? [read(line.trim())] : [])),
    rows: 3,
  });

export const json: Input = written({
  write: (it) => JSON.stringify(it, null, 2),
  read: (it) => (it.trim() ? JSON.parse(it, (_, value) => exact(value)) : undefined),
  rows: 6,
});

/** A day in the browser's time zone, as the time at which it begins or, with `days` 1, ends. */
export const day = (days = 0): Input<string> =>
  written({
    write(time) {
      const date = new Date(new Date(time).getTime() - days);
      return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 10);
    },
    read(typed) {
      const date = new Date(`${typed}T00:00`);
      return typed ? new Date(date.setDate(date.getDate() + days)).toISOString() : undefined;
    },
    more: { type: "date" },
  });

type Units = [factor: number, name: string][];

function Amount({ value, set, attributes, label, units }: InputProps<number> & { units: Units }): VNode {
  const [factor, setFactor] = useState(units.findLast(([it]) => value && value % it === 0)?.[0] ?? 1);
  const input = useRef<HTMLInputElement>(null);
  const [first] = useState(typeof value === "number" ? value / factor : "");
  const update = (by: number) => set(input.current!.value ? Math.round(input.current!.valueAsNumber * by) : undefined);
  useEffect(() => void (input.current!.value = String(first)), []);
  return (
    <div class="row">
      <input ref={input} type="number" min="0" step="any" {...attributes} onInput={() => update(factor)} />
      <select
        aria-label={`Unit of: ${label}`}
        value={factor}
        onChange={({ currentTarget: it }) => (setFactor(+it.value), update(+it.value))}
      >
        {units.map(([it, name]) => (
          <option value={it}>{name}</option>
        ))}
      </select>
    </div>
  );
}

const amount = (units: Units): Input<number> => ({ render: (props) => <Amount {...props} units={units} /> });

export const seconds = amount([
  [1, "seconds"],
  [60, "minutes"],
  [3600, "hours"],
  [86_400, "days"],
]);
export const bytes = amount([
  [1, "bytes"],
  [2 ** 20, "MiB"],
  [2 ** 30, "GiB"],
]);

export const file: Input<File> = {
  render: ({ set, attributes }) => (
    <input type="file" {...attributes} onChange={(it) => set(it.currentTarget.files?.[0])} />
  ),
};
