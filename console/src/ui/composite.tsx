// The inputs for objects, lists and maps, made of other inputs.

import type { VNode } from "preact";
import { useState } from "preact/hooks";

import { t } from "../messages";
import type { Values } from "../types";
import { Controls, type Field } from "./form";
import { type Input, type InputProps, written } from "./inputs";

export const group = (fields: Field[]): Input<Values> => ({
  layout: "group",
  render: ({ value, set }) => <Controls fields={fields} values={value ?? {}} set={set} />,
});

interface RowsProps {
  first: Values[];
  set: (rows: Values[]) => void;
  label: string;
  fields: Field[];
}

let rowsMade = 0;

function Rows({ first, set, label, fields }: RowsProps): VNode {
  const [all, setAll] = useState(() => first.map((values) => ({ key: ++rowsMade, values })));
  const update = (next: typeof all) => (setAll(next), set(next.map((row) => row.values)));
  return (
    <>
      {all.map((row, place) => (
        <div key={row.key} class="entry" role="group" aria-label={`${label} ${place + 1}`}>
          <Controls fields={fields} values={row.values} set={(values) => update(all.with(place, { ...row, values }))} />
          <button
            type="button"
            class="icon"
            aria-label={t("passkeys.remove")}
            onClick={() => update(all.toSpliced(place, 1))}
          >
            ×
          </button>
        </div>
      ))}
      <button
        type="button"
        class="link"
        aria-label={`${t("ui.add")}: ${label}`}
        onClick={() => update([...all, { key: ++rowsMade, values: {} }])}
      >
        + {t("ui.add")}
      </button>
    </>
  );
}

const hasContent = (row: Values): boolean => Object.values(row).some((it) => it !== undefined);

/** A list of objects. What an object has besides these `fields` stays. */
export const rows = (fields: Field[]): Input<Values[]> => ({
  layout: "group",
  render: ({ value, set, label }) => (
    <Rows first={value ?? []} set={(all) => set(all.filter(hasContent))} label={label} fields={fields} />
  ),
});

/** An object whose names are typed too. */
export const entries = (key: Omit<Field, "name">, value: Omit<Field, "name">): Input<Values> => ({
  layout: "group",
  render: (props: InputProps<Values>) => (
    <Rows
      first={Object.entries(props.value ?? {}).map(([key, value]) => ({ key, value }))}
      set={(all) => props.set(Object.fromEntries(all.map((row) => [row.key, row.value ?? ""])))}
      label={props.label}
      fields={[
        { name: "key", required: true, isHalf: true, ...key },
        { name: "value", isHalf: true, ...value },
      ]}
    />
  ),
});

function Attribute(props: InputProps): VNode {
  // A number stays one, and a text that looks like one stays a text.
  const [isText] = useState(props.value === undefined || typeof props.value === "string");
  const notation = isText ? { write: String, read: String } : { write: JSON.stringify, read: JSON.parse };
  return <>{written<unknown>(notation).render(props)}</>;
}

export const attributes = entries(
  { label: "Name" },
  { label: "Value", input: { render: (props) => <Attribute {...props} /> } },
);
