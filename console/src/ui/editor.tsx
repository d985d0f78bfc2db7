// Editing a record that somebody else may change meanwhile. Their change is shown, and is not overwritten unseen.

import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";

import { ApiError, type Versioned, hasCode } from "../api";
import { useLoad } from "../load";
import { t } from "../messages";
import { usePlace } from "../place";
import type { Values } from "../types";
import { type Field, Form, type FormProps } from "./form";
import { notify } from "./overlays";
import { plain } from "./parts";
import { Loaded } from "./status";

export interface EditorProps extends Pick<FormProps, "fields" | "preview"> {
  /** Tells one record from another. */
  id: string;
  canEdit?: boolean;
  load: () => Promise<Versioned<Values>>;
  /** `changes` has the fields that were edited, and `latest` is the version to change. */
  save: (changes: Values, latest: Versioned<Values>) => Promise<unknown>;
}

const isObject = (value: unknown): value is Values =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const isSame = (one: unknown, other: unknown): boolean => JSON.stringify(one ?? null) === JSON.stringify(other ?? null);

/** The merge patch (RFC 7396) that turns `before` into `after`. */
export function mergePatch(before: unknown, after: unknown): unknown {
  if (!isObject(before) || !isObject(after)) return after ?? null;
  const names = Object.keys({ ...before, ...after }).filter((name) => !isSame(before[name], after[name]));
  return Object.fromEntries(names.map((name) => [name, mergePatch(before[name], after[name])]));
}

export function asPatch(changes: Values, latest: Values): Values {
  return Object.fromEntries(Object.entries(changes).map(([name, value]) => [name, mergePatch(latest[name], value)]));
}

export function Editor({ id, fields, preview, canEdit = true, load, save }: EditorProps): VNode {
  const loaded = useLoad(id, load);
  /** The version that the edits began from, and the last that this user has been told of. */
  const editing = useRef<{ base: Versioned<Values>; seen: Versioned<Values> }>(undefined);
  const [, redraw] = useState({});

  async function submit(values: Values) {
    if (!editing.current) return notify(t("ui.saved"));
    const { base, seen } = editing.current;
    const changes = Object.fromEntries(
      Object.entries(values).filter(([name, value]) => !isSame(value, base.value[name])),
    );
    try {
      await save(changes, seen);
    } catch (error) {
      if (!hasCode(error, "stale")) throw error;
      const latest = await load();
      editing.current = { base, seen: latest };
      const theirs = fields.filter(({ name }) => !isSame(latest.value[name], seen.value[name]));
      const changed = theirs
        .map(({ name, label }: Field) => `${label}: ${plain(latest.value[name]) || "–"}`)
        .join("; ");
      throw new ApiError("stale", t("ui.stale", { changed: changed || "–" }));
    }
    editing.current = undefined;
    redraw({});
    notify(t("ui.saved"));
  }

  return (
    <Loaded from={loaded}>
      {(latest) => {
        const base = editing.current?.base ?? latest;
        const onEdit = () => void (editing.current ??= { base, seen: base });
        const label = canEdit ? t("ui.save") : undefined;
        return <Form key={JSON.stringify(base)} initial={base.value} {...{ fields, preview, label, submit, onEdit }} />;
      }}
    </Loaded>
  );
}

/** For a record that is read and patched at `target`. */
export function RecordEditor({ target, ...rest }: { target: string } & Pick<EditorProps, "fields" | "canEdit">): VNode {
  const { api } = usePlace();
  const save: EditorProps["save"] = (changes, latest) => api.patch(target, asPatch(changes, latest.value), latest.etag);
  return <Editor key={target} id={target} load={() => api.versioned(target)} save={save} {...rest} />;
}
