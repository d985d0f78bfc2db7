// A form that keeps its input when it is refused, and marks the field that the server names.

import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";

import { ApiError } from "../api";
import { describe, t } from "../messages";
import type { Values } from "../types";
import { type Input, text } from "./inputs";
import { Problem } from "./status";

export interface Field {
  name: string;
  label: string;
  hint?: string;
  required?: boolean;
  /** By default a line of text. */
  input?: Input;
  /** It is neither shown nor sent unless this holds. */
  when?: (values: Values) => boolean;
  /** It shares its line with the next. */
  isHalf?: boolean;
}

interface Mark {
  name: string;
  text: string;
}

export function Control(props: { field: Field; value: any; set: (value: any) => void; problem?: string }): VNode {
  const { field, value, set, problem } = props;
  const [id, input] = [useId(), field.input ?? text()];
  const notes = [problem && `${id}-problem`, field.hint && `${id}-hint`].filter(Boolean).join(" ") || undefined;
  const attributes = {
    id,
    required: field.required,
    "aria-invalid": problem ? true : undefined,
    "aria-describedby": notes,
  };
  const control = input.render({ value, set, attributes, label: field.label });
  const below = [
    problem && (
      <p id={`${id}-problem`} class="field-problem" role="alert">
        {problem}
      </p>
    ),
    field.hint && (
      <p id={`${id}-hint`} class="hint">
        {field.hint}
      </p>
    ),
  ];
  return input.layout === "group" ? (
    <fieldset class="field" aria-describedby={notes} data-invalid={problem && true}>
      <legend>{field.label}</legend>
      {control}
      {below}
    </fieldset>
  ) : (
    <div class={`field ${input.layout ?? ""} ${field.isHalf ? "half" : ""}`} data-invalid={problem && true}>
      <label for={id}>{field.label}</label>
      {control}
      {below}
    </div>
  );
}

export function Controls(props: {
  fields: Field[];
  values: Values;
  set: (values: Values) => void;
  mark?: Mark;
}): VNode {
  const { fields, values, set, mark } = props;
  return (
    <div class="fields">
      {shown(fields, values).map((field) => (
        <Control
          key={field.name}
          field={field}
          value={values[field.name]}
          set={(value) => set({ ...values, [field.name]: value })}
          problem={mark?.name === field.name ? mark.text : undefined}
        />
      ))}
    </div>
  );
}

const shown = (fields: Field[], values: Values): Field[] => fields.filter((field) => field.when?.(values) ?? true);

/** The field that an error is about, with its label in place of its name. */
function markOf(error: unknown, fields: Field[]): Mark | undefined {
  if (!(error instanceof ApiError)) return undefined;
  const byCode = { wrong_password: ["current_password", "password"], invalid_code: ["code"] }[error.code];
  const quoted = [...error.message.matchAll(/`([^`]+)`/g)].flatMap(([, name = ""]) => [name, ...name.split(/[.[]/)]);
  const names = byCode ?? (error.code.startsWith("password_") ? ["password"] : quoted);
  const field = names.map((name) => fields.find((it) => it.name === name)).find(Boolean);
  const detail = field && error.message.replaceAll(`\`${field.name}\``, `“${field.label}”`);
  return field && { name: field.name, text: describe(new ApiError(error.code, detail!)) };
}

export interface FormProps {
  fields: Field[];
  initial?: Values;
  /** That of its button. Without one it cannot be changed. */
  label?: string;
  kind?: "primary" | "danger";
  submit: (values: Values) => Promise<unknown>;
  cancel?: () => void;
  onEdit?: () => void;
  preview?: (values: Values) => ComponentChildren;
}

export function Form({
  fields,
  initial = {},
  label,
  kind = "primary",
  submit,
  cancel,
  onEdit,
  preview,
}: FormProps): VNode {
  const [values, setValues] = useState(initial);
  const [{ isBusy, error }, setState] = useState<{ isBusy?: boolean; error?: unknown }>({});
  const form = useRef<HTMLFormElement>(null);
  const mark = markOf(error, shown(fields, values));
  useEffect(
    () => form.current?.querySelector<HTMLElement>("[data-invalid] :is(input, select, textarea)")?.focus(),
    [error],
  );

  async function send(event: Event) {
    event.preventDefault();
    if (isBusy) return;
    setState({ isBusy: true });
    const sent = Object.fromEntries(shown(fields, values).map(({ name }) => [name, values[name]]));
    setState(
      await submit(sent).then(
        () => ({}),
        (error: unknown) => ({ error }),
      ),
    );
  }

  return (
    <div class={preview && "beside"}>
      <form ref={form} onSubmit={send}>
        <fieldset disabled={!label} role="none">
          <Controls fields={fields} values={values} mark={mark} set={(next) => (setValues(next), onEdit?.())} />
        </fieldset>
        {error !== undefined && !mark && <Problem error={error} />}
        {label && (
          <p class="buttons">
            <button class={`${kind} solid`} aria-busy={isBusy}>
              {label}
            </button>
            {cancel && (
              <button type="button" onClick={cancel} autofocus={kind === "danger" && fields.length === 0}>
                {t("ui.cancel")}
              </button>
            )}
          </p>
        )}
      </form>
      {preview?.(values)}
    </div>
  );
}
