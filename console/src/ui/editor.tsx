// Editing a record that somebody else may change meanwhile. Their change is shown, and is not overwritten unseen.

import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";

import { ApiError, type Versioned, hasCode } from "../api";
import { useLoad } from "../load";
import { t } from "../messages";
import { usePlace } from "../place";
import { useLeaveGuard } from "../route";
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

/** `theirs`, with what was changed from `base` to `mine`. */
function merged(base: unknown, mine: unknown, theirs: unknown): unknown {
  if (isSame(base, mine)) return theirs;
  if (isSame(base, theirs)) return mine;
  if (isObject(mine) && isObject(theirs)) {
    const before = isObject(base) ? base : {};
    return Object.fromEntries(
      Object.keys({ ...theirs, ...mine }).map((name) => [name, merged(before[name], mine[name], theirs[name])]),
    );
  }
  if (!Array.isArray(mine) || !Array.isArray(theirs)) return mine;
  const has = (list: unknown, item: unknown) => Array.isArray(list) && list.some((it) => isSame(it, item));
  return [
    ...theirs.filter((it) => has(mine, it) || !has(base, it)),
    ...mine.filter((it) => !has(base, it) && !has(theirs, it)),
  ];
}

export function Editor({ id, fields, preview, canEdit = true, load, save }: EditorProps): VNode {
  const loaded = useLoad(id, load);
  /** The version that the edits began from, and the last that this user has been told of. */
  const editing = useRef<{ key: string; base: Versioned<Values>; seen: Versioned<Values> }>(undefined);
  const [, redraw] = useState({});
  useLeaveGuard(() => Boolean(editing.current));

  async function write(values: Values, edit: NonNullable<typeof editing.current>, triesLeft = 2): Promise<void> {
    const { base, seen } = edit;
    const edited = Object.keys(values).filter((name) => !isSame(values[name], base.value[name]));
    try {
      await save(
        Object.fromEntries(edited.map((name) => [name, merged(base.value[name], values[name], seen.value[name])])),
        seen,
      );
    } catch (error) {
      if (!hasCode(error, "stale")) throw error;
      const latest = (edit.seen = await load());
      // A change that this form does not show, or already has, is no conflict.
      const isInForm = (name: string) =>
        isSame(merged(seen.value[name], latest.value[name], values[name]), values[name]);
      const theirs = fields.filter(({ name }) => name in values && !isInForm(name));
      if (theirs.length === 0 && triesLeft > 0) return write(values, edit, triesLeft - 1);
      const changed = theirs.map(({ name, label }: Field) => `${label}: ${plain(latest.value[name]) || "–"}`);
      throw new ApiError("stale", t("ui.stale", { changed: changed.join("; ") || "–" }));
    }
  }

  async function submit(values: Values) {
    if (editing.current) await write(values, editing.current);
    editing.current = undefined;
    redraw({});
    notify(t("ui.saved"));
  }

  return (
    <Loaded from={loaded}>
      {(latest) => {
        const { key, base } = editing.current ?? { key: JSON.stringify(latest), base: latest };
        const onEdit = () => void (editing.current ??= { key, base, seen: base });
        const label = canEdit ? t("ui.save") : undefined;
        return <Form key={key} initial={base.value} {...{ fields, preview, label, submit, onEdit }} />;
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
