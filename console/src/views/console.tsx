// The console's frame: which client one is in, and the sections that one may use there.

import type { ComponentChildren, VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

import { TheirAccount, signOut } from "../account/account";
import { withQuery } from "../api";
import { Books } from "../books/books";
import { useLoad } from "../load";
import { inWords } from "../messages";
import { type Place, PlaceContext, type Session, enter, usePlace } from "../place";
import { go, useRoute } from "../route";
import type { Page, Schemas } from "../types";
import { Action } from "../ui/action";
import { closeDialog, openDialog } from "../ui/overlays";
import { Copy, Heading } from "../ui/parts";
import { Search, type Source, matching } from "../ui/picker";
import { Loaded } from "../ui/status";
import { Apps } from "./apps";
import { Bus } from "./bus";
import { Clients } from "./clients";
import { Grants } from "./grants";
import { Groups } from "./groups";
import { Look } from "./look";
import { Mail } from "./mail";
import { clients } from "./names";
import { Overview } from "./overview";
import { Roles } from "./roles";
import { Service, addedServices } from "./services";
import { Defaults, Settings } from "./settings";
import { SignIn } from "./sign-in";
import { Trail } from "./trail";
import { Users } from "./users";
import { Webhooks } from "./webhooks";

export interface ViewProps {
  /** Those after the section's own. */
  segments: string[];
}

/** It is shown to whoever may call any of its operations. A resource may follow an address, after a space. */
type Section = [segment: string, label: string, view: (props: ViewProps) => ComponentChildren, ...needs: string[]];

const SERVER: Section[] = [
  ["clients", "Clients", Clients, "client/list/client"],
  ["defaults", "Defaults", Defaults, "config/list/default"],
  ["bus", "Bus", Bus, "bus/list/operation"],
];

const CLIENT: [string, Section[]][] = [
  [
    "People",
    [
      ["users", "Users", Users, "user/list/user"],
      ["groups", "Groups", Groups, "authz/list/group"],
      ["roles", "Roles", Roles, "authz/list/role"],
      ["grants", "Grants", Grants, "authz/list/grant", "authz/check/permission"],
      ["books", "Address books", Books, "address/list/book"],
    ],
  ],
  [
    "Set-up",
    [
      ["apps", "Apps", Apps, "client/list/app"],
      ["sign-in", "Sign-in", SignIn, "federation/list/connection", "scim/create/token"],
      ["look", "Brand and mails", Look, "config/get/setting config/ebl.brand.color"],
      ["settings", "Settings", Settings, "config/list/setting"],
    ],
  ],
  [
    "Activity",
    [
      ["trail", "Audit trail", Trail, "event/list/event"],
      ["webhooks", "Webhooks", Webhooks, "event/list/webhook"],
      ["mail", "Waiting mail", Mail, "mail/list/message"],
    ],
  ],
];

function menuOf(place: Place): [string, Section[]][] {
  const services = addedServices(place).map((context): Section => [`service-${context}`, inWords(context), Service]);
  const account: Section[] = place.helperToken ? [["account", "Their account", TheirAccount]] : [];
  const all: [string, Section[]][] = [
    ["", [["overview", "Overview", Overview, "client/get/client"], ...account]],
    ["Server", place.api.client === "system" ? SERVER : []],
    ...CLIENT,
    ["Services", services],
  ];
  const isMet = ([address, resource]: string[]) => place.may(address!, resource);
  const isOpen = ([, , , ...needs]: Section) => needs.length === 0 || needs.some((need) => isMet(need.split(" ")));
  return all
    .map(([title, sections]): [string, Section[]] => [title, sections.filter(isOpen)])
    .filter(([, it]) => it.length > 0);
}

const workplaces: Source = {
  async search(q, place) {
    if (place.may("client/list/client")) return clients.search(q, place);
    const { items } = await place.api.get<Page<Schemas["Workplace"]>>("/v1/me/clients", { limit: 1000 });
    return matching(
      items.map((it) => ({ value: it.id, label: it.name, note: it.id })),
      q,
    );
  },
};

function Switcher(): VNode {
  const place = usePlace();
  const open = () =>
    openDialog(
      "Go to a client",
      <PlaceContext.Provider value={place}>
        <label for="switcher">Name or id</label>
        <Search
          attributes={{ id: "switcher" }}
          label="Clients"
          source={workplaces}
          choose={(it) => (closeDialog(), go(`#/${it.value}`))}
          isOpenAtFirst
        />
        <p class="buttons">
          <button onClick={closeDialog}>Cancel</button>
        </p>
      </PlaceContext.Provider>,
    );
  return (
    <button class="client" title="Go to another client" onClick={open}>
      <strong>{place.allowed.client_name ?? place.api.client}</strong>
      <small>{place.api.client === "system" ? "The whole server" : place.api.client}</small>
    </button>
  );
}

function Frame({ section, segments }: ViewProps & { section?: string }): VNode {
  const place = usePlace();
  const { me, api, helperToken, link } = place;
  const menu = place.allowed.client_name ? menuOf(place) : [];
  const sections = menu.flatMap(([, it]) => it);
  const [open, , View] = sections.find(([segment]) => segment === (section ?? segment)) ?? [];
  const [isMenuOpen, setMenuOpen] = useState(false);
  const main = useRef<HTMLElement>(null);
  useEffect(() => (setMenuOpen(false), main.current?.focus(), scrollTo(0, 0)), [open, segments[0]]);
  const account = withQuery("account", { client: me.client });
  return (
    <div class={`frame ${api.client === "system" ? "system" : ""}`}>
      <header>
        <Switcher />
        <button class="menu" aria-expanded={isMenuOpen} onClick={() => setMenuOpen(!isMenuOpen)}>
          Menu
        </button>
      </header>
      <nav class={isMenuOpen ? "side open" : "side"} aria-label="Console" onClick={() => setMenuOpen(false)}>
        {api.client !== "system" && place.may("client/list/client") && <a href="#/system/clients">← All clients</a>}
        {menu.map(([title, sections]) => [
          title && <p>{title}</p>,
          sections.map(([segment, label]) => (
            <a href={link(segment)} aria-current={segment === open ? "page" : undefined}>
              {label}
            </a>
          )),
        ])}
        <p class="user">{me.name}</p>
        {!helperToken && <a href={account}>Your account</a>}
        <a href={withQuery("docs", { client: me.client })}>API documentation</a>
        {!helperToken && <button onClick={() => signOut(api)}>Sign out</button>}
      </nav>
      <main ref={main} tabIndex={-1}>
        {helperToken && (
          <div class="acting">
            <strong>You are acting as {me.name}.</strong>
            <Copy text={helperToken} label="Copy the token" />
            <Action
              label="Stop"
              run={() => api.delete("/v1/me/session").finally(() => place.actAs())}
              done="You are yourself again."
            />
          </div>
        )}
        {View ? (
          <View
            key={`${open} ${segments[0]}`}
            segments={open!.startsWith("service-") ? [open!.slice(8), ...segments] : segments}
          />
        ) : (
          <>
            <Heading
              title={
                section ? "This page does not exist, or is not open to you" : "There is nothing here for you to manage"
              }
            />
            <p>
              An administrator can give you a role. Your own data is in <a href={account}>your account</a>.
            </p>
          </>
        )}
      </main>
    </div>
  );
}

export function Console({ session }: { session: Session }): VNode {
  const [client = session.me.client, section, ...segments] = useRoute().segments;
  return <InClient key={client} {...{ session, client, section, segments }} />;
}

function InClient({
  session,
  client,
  ...rest
}: ViewProps & { session: Session; client: string; section?: string }): VNode {
  const place = useLoad(client, () => enter(session, client, `#/${client}`));
  return (
    <Loaded from={place}>
      {(it) => (
        <PlaceContext.Provider value={{ ...it, me: session.me, appearance: session.appearance }}>
          <Frame {...rest} />
        </PlaceContext.Provider>
      )}
    </Loaded>
  );
}
