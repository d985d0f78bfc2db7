// Choosing by a search on the server, so that nobody types an id.

import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { useLoad, useSettled } from "../load";
import { describe, t } from "../messages";
import { type Place, usePlace } from "../place";
import type { Input, InputProps } from "./inputs";

export interface Option {
  value: string;
  label: string;
  note?: string;
}

export interface Source {
  search: (q: string, place: Place) => Promise<Option[]>;
  /** A value that was there before; by default it is shown as it is. */
  show?: (value: string) => ComponentChildren;
}

type SearchProps = Pick<InputProps, "attributes" | "label"> & { source: Source; choose: (option: Option) => void };

export function Search({
  attributes,
  label,
  source,
  choose,
  isOpenAtFirst = false,
}: SearchProps & { isOpenAtFirst?: boolean }): VNode {
  const place = usePlace();
  const [typed, setTyped] = useState("");
  const [isOpen, setOpen] = useState(isOpenAtFirst);
  const [active, setActive] = useState(0);
  const q = useSettled(typed.trim());
  const found = useLoad(`${isOpen} ${q}`, async () => (isOpen ? source.search(q, place) : []), {
    followsWrites: false,
  });
  const options = found.isBusy || q !== typed.trim() ? undefined : found.data;
  const [input, list] = [useRef<HTMLInputElement>(null), `${attributes.id}-list`];
  useEffect(() => input.current?.setCustomValidity(typed && t("ui.choose_from_list")), [typed]);
  useEffect(
    () => document.getElementById(`${list}-${active}`)?.scrollIntoView({ block: "nearest" }),
    [active, options],
  );

  function take(option?: Option) {
    if (!option) return;
    setTyped("");
    setOpen(false);
    choose(option);
  }

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      setActive(isOpen && options?.length ? (active + step + options.length) % options.length : 0);
      setOpen(true);
    } else if (isOpen && event.key === "Enter") {
      take(options?.[active]);
    } else if (isOpen && !isOpenAtFirst && event.key === "Escape") {
      setOpen(false);
    } else {
      return;
    }
    event.preventDefault();
  }

  const hasList = isOpen && Boolean(options?.length);
  return (
    <div class={`search ${isOpenAtFirst ? "inline" : ""}`}>
      <input
        ref={input}
        {...attributes}
        role="combobox"
        autocomplete="off"
        placeholder={t("ui.search")}
        aria-expanded={hasList}
        aria-controls={hasList ? list : undefined}
        aria-activedescendant={hasList ? `${list}-${active}` : undefined}
        value={typed}
        onInput={(it) => (setTyped(it.currentTarget.value), setOpen(true), setActive(0))}
        onClick={() => setOpen(true)}
        onBlur={() => setOpen(isOpenAtFirst)}
        onKeyDown={onKeyDown}
      />
      {hasList && (
        <ul id={list} class="options" role="listbox" aria-label={label} onMouseDown={(it) => it.preventDefault()}>
          {options!.map((option, at) => (
            <li id={`${list}-${at}`} role="option" aria-selected={at === active} onClick={() => take(option)}>
              {option.label} <small>{option.note}</small>
            </li>
          ))}
        </ul>
      )}
      {isOpen && !hasList && (
        <p class="options hint" role="status">
          {found.error ? describe(found.error) : options ? t("ui.nothing_found") : t("ui.loading")}
        </p>
      )}
    </div>
  );
}

function Picker({
  value,
  set,
  attributes,
  label,
  source,
  isSingle,
}: InputProps<string[]> & { source: Source; isSingle: boolean }): VNode {
  const [labels] = useState(new Map<string, string>());
  const values = value ?? [];
  // One takes the other's place, and the keyboard's focus with it.
  const refocus = () => setTimeout(() => document.getElementById(attributes.id)?.focus());
  function choose(option: Option) {
    labels.set(option.value, option.label);
    set([...new Set([...values, option.value])]);
    refocus();
  }
  return (
    <>
      {values.length > 0 && (
        <ul class={isSingle ? "chips single" : "chips"}>
          {values.map((it) => (
            <li key={it}>
              <span id={`${attributes.id}-${it}`}>{labels.get(it) ?? source.show?.(it) ?? it}</span>
              <button
                type="button"
                class="icon"
                id={isSingle ? attributes.id : undefined}
                aria-label={`${t("passkeys.remove")}: ${label}`}
                aria-describedby={`${attributes.id}-${it}`}
                onClick={() => (set(values.filter((other) => other !== it)), refocus())}
              >
                ×
              </button>
            </li>
          ))}
        </ul>
      )}
      {!(isSingle && values.length > 0) && (
        <Search
          attributes={{ ...attributes, required: attributes.required && values.length === 0 }}
          {...{ label, source, choose }}
        />
      )}
    </>
  );
}

export const pickMany = (source: Source): Input<string[]> => ({
  render: (props) => <Picker {...props} source={source} isSingle={false} />,
});

export const pick = (source: Source): Input<string> => ({
  render: ({ value, set, ...rest }) => (
    <Picker {...rest} value={value ? [value] : []} set={(all) => set(all?.[0])} source={source} isSingle />
  ),
});

/** Those of `options` that have each word of `q`. */
export function matching(options: Option[], q: string): Option[] {
  const words = q.toLowerCase().split(/\s+/);
  return options
    .filter((it) => words.every((word) => `${it.label} ${it.note ?? ""}`.toLowerCase().includes(word)))
    .slice(0, 30);
}
