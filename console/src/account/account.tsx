// The account page: a user's own data, in their client's brand and language.

import type { VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";

import type { Api } from "../api";
import { Books } from "../books/books";
import { useLoad } from "../load";
import { type MessageKey, t } from "../messages";
import { PlaceContext, type Session, enter, usePlace } from "../place";
import { useRoute } from "../route";
import { leaveToSignIn } from "../sign-in";
import { Action } from "../ui/action";
import { Heading, Tabs } from "../ui/parts";
import { Loaded } from "../ui/status";
import { Addresses, Profile } from "./profile";
import { Security } from "./security";

export async function signOut(api: Api): Promise<void> {
  await api.delete("/v1/me/session");
  history.replaceState(null, "", location.pathname + location.search);
  leaveToSignIn();
}

/** Below the place's link for `root`. */
function Sections({ root, segments: [tab, ...rest] }: { root: string[]; segments: string[] }): VNode {
  const place = usePlace();
  const link = (...segments: string[]) => place.link(...root, ...segments);
  return (
    <PlaceContext.Provider value={{ ...place, link }}>
      <Tabs
        base={link()}
        current={tab}
        tabs={[
          ["profile", t("ui.profile"), true, () => <Profile />],
          ["security", t("ui.security"), true, () => <Security />],
          ["addresses", t("ui.addresses"), true, () => <Addresses />],
          ["books", t("ui.books"), true, () => <Books segments={rest} isPersonal />],
        ]}
      />
    </PlaceContext.Provider>
  );
}

/** In the console, for one who acts as a user. */
export function TheirAccount({ segments }: { segments: string[] }): VNode {
  return (
    <>
      <Heading title="Their account" />
      <Sections root={["account"]} segments={segments} />
    </>
  );
}

export function Account({ session }: { session: Session }): VNode {
  const { api, me, appearance } = session;
  const { segments } = useRoute();
  const place = useLoad("place", () => enter(session, me.client, "#"), { followsWrites: false });
  // On the root, so that dialogs have it too.
  useLayoutEffect(() => {
    for (const [name, color] of Object.entries(appearance.palette))
      document.documentElement.style.setProperty(name, color);
  }, [appearance]);
  return (
    <div class="account">
      <header>{appearance.logo ? <img src={appearance.logo} alt={appearance.name} /> : appearance.name}</header>
      <main>
        <Loaded from={place}>
          {(it) => (
            <PlaceContext.Provider value={{ ...it, me, appearance }}>
              <Heading title={t("ui.your_account")} about={me.name ?? undefined}>
                {appearance.sites.map((site) => (
                  <a class="button" href={site.url}>
                    {t("signed_in.go_to", { app: site.name })}
                  </a>
                ))}
                <Action label={t("sign_out")} run={() => signOut(api)} />
              </Heading>
              <Sections root={[]} segments={segments} />
            </PlaceContext.Provider>
          )}
        </Loaded>
      </main>
      <footer>
        {Object.entries(appearance.links).map(([key, url]) => (
          <a href={url}>{t(key as MessageKey)}</a>
        ))}
      </footer>
    </div>
  );
}
