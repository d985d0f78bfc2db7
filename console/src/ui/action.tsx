// A button that does something: at once, after a question, or with a form.

import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";

import { ApiError } from "../api";
import { t } from "../messages";
import { PlaceContext, usePlace } from "../place";
import type { Values } from "../types";
import { type Field, Form } from "./form";
import { closeDialog, notify, openDialog } from "./overlays";
import { Problem } from "./status";

export interface ActionProps {
  label: string;
  /** It is not shown if this is false. */
  when?: boolean;
  /** That of its dialog; by default its label. */
  title?: string;
  /** What will happen. With this or `fields`, it asks first. */
  warning?: ComponentChildren;
  fields?: Field[];
  initial?: Values;
  /** What must be typed to confirm it. */
  confirmWith?: string;
  kind?: "primary" | "danger";
  run: (values: Values) => Promise<unknown>;
  /** Shows the reply of `run`, until that is closed. */
  result?: (reply: any) => ComponentChildren;
  /** The notice for afterwards. */
  done?: string;
}

export function Done(): VNode {
  return (
    <p class="buttons">
      <button class="primary" onClick={closeDialog}>
        {t("passkeys.back")}
      </button>
    </p>
  );
}

export function Action(props: ActionProps): VNode | null {
  const { label, title = label, warning, fields = [], confirmWith, kind, result } = props;
  const place = usePlace();
  const [isBusy, setBusy] = useState(false);
  const show = (...body: ComponentChildren[]) =>
    openDialog(title, <PlaceContext.Provider value={place}>{body}</PlaceContext.Provider>);

  async function run({ confirmation, ...values }: Values) {
    if (confirmation !== confirmWith) throw new ApiError("invalid", `the \`confirmation\` is not “${confirmWith}”`);
    const reply = await props.run(values);
    const shown = result?.(reply);
    if (shown) return show(shown, <Done />);
    closeDialog();
    notify(props.done ?? t("ui.done"));
  }

  async function begin() {
    if (warning || props.fields) {
      const confirmation = confirmWith
        ? [{ name: "confirmation", label: `Type “${confirmWith}” to confirm`, required: true }]
        : [];
      const form = {
        fields: [...fields, ...confirmation],
        initial: props.initial,
        label,
        kind,
        submit: run,
        cancel: closeDialog,
      };
      return show(warning && <p>{warning}</p>, <Form {...form} />);
    }
    if (isBusy) return;
    setBusy(true);
    await run({}).catch((error: unknown) => show(<Problem error={error} />, <Done />));
    setBusy(false);
  }

  return props.when === false ? null : (
    <button type="button" class={kind} aria-busy={isBusy} onClick={begin}>
      {label}
    </button>
  );
}
