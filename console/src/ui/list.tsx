// A table of one page of a list, which the server pages and searches.

import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";

import { type Query, withQuery } from "../api";
import { type Loading, useLoad, useSettled } from "../load";
import { t } from "../messages";
import { usePlace } from "../place";
import { useParameter } from "../route";
import type { Page } from "../types";
import { Loaded } from "./status";

export type Column<T> = [title: string, cell: (item: T) => ComponentChildren];

const PAGE_SIZE = 25;

export function Table<T>(props: { items: T[]; columns: Column<T>[]; actions?: (item: T) => ComponentChildren }): VNode {
  const { items, columns, actions } = props;
  return (
    <table>
      <thead>
        <tr>
          {columns.map(([title]) => (
            <th scope="col">{title}</th>
          ))}
          {actions && <td />}
        </tr>
      </thead>
      <tbody>
        {items.map((item, place) => (
          <tr key={(item as { id?: string }).id ?? place}>
            {columns.map(([title, cell]) => (
              <td data-title={title}>{cell(item)}</td>
            ))}
            {actions && <td class="actions">{actions(item)}</td>}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export interface Pages<T> {
  page: Loading<Page<T>>;
  buttons: ComponentChildren;
  isFirst: boolean;
}

/** Walks a list. It begins again when `key` changes. */
export function usePages<T>(key: string, load: (paging: Query) => Promise<Page<T>>): Pages<T> {
  const [walk, setWalk] = useState({ key, cursors: [] as string[] });
  const cursors = walk.key === key ? walk.cursors : [];
  const page = useLoad(`${key} ${cursors.at(-1)}`, () => load({ cursor: cursors.at(-1), limit: PAGE_SIZE }));
  const next = page.data?.next_cursor;
  const turn = (to: string[]) => page.isBusy || setWalk({ key, cursors: to });
  const buttons = (cursors.length > 0 || next) && (
    <p class="buttons pages">
      <button disabled={cursors.length === 0} onClick={() => turn(cursors.slice(0, -1))}>
        {t("ui.previous")}
      </button>
      <button disabled={!next} onClick={() => turn([...cursors, next!])}>
        {t("ui.next")}
      </button>
    </p>
  );
  return { page, buttons, isFirst: cursors.length === 0 };
}

export function Paged<T>(props: {
  pages: Pages<T>;
  empty: ComponentChildren;
  children: (items: T[]) => ComponentChildren;
}): VNode {
  const { page, buttons } = props.pages;
  return (
    <div class="list" aria-busy={page.isBusy}>
      <Loaded from={page}>
        {({ items }) => (items.length > 0 ? props.children(items) : <p class="empty">{props.empty}</p>)}
      </Loaded>
      {buttons}
    </div>
  );
}

/** A search box, and its text once the typing has paused. */
export function useSearch(label: string = t("ui.search")): [string, VNode] {
  const [typed, setTyped] = useParameter("q");
  const box = (
    <input
      type="search"
      aria-label={label}
      placeholder={label}
      value={typed}
      onInput={(it) => setTyped(it.currentTarget.value)}
    />
  );
  return [useSettled(typed.trim()), box];
}

export interface ListProps<T> {
  target: string;
  query?: Query;
  /** The parameter that takes a search. */
  searchBy?: string;
  searchLabel?: string;
  filters?: ComponentChildren;
  /** The server gives it whole, and takes no `limit`. */
  isWhole?: boolean;
  columns: Column<T>[];
  actions?: (item: T) => ComponentChildren;
  empty: ComponentChildren;
}

export function List<T>({
  target,
  query,
  searchBy,
  searchLabel,
  filters,
  isWhole,
  columns,
  actions,
  empty,
}: ListProps<T>): VNode {
  const { api } = usePlace();
  const [q, box] = useSearch(searchLabel);
  const searched = withQuery(target, { ...query, ...(searchBy && { [searchBy]: q }) });
  const pages = usePages<T>(api.url(searched), (paging) => api.get(searched, isWhole ? {} : paging));
  return (
    <>
      {(searchBy || filters) && (
        <div class="filters">
          {searchBy && box}
          {filters}
        </div>
      )}
      <Paged pages={pages} empty={searchBy && q ? t("ui.nothing_found") : empty}>
        {(items) => <Table items={items} columns={columns} actions={actions} />}
      </Paged>
    </>
  );
}
