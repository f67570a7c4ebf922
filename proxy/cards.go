package proxy

import (
	"context"
	"time"

	"github.com/callgate/callgate/classify"
	"github.com/callgate/callgate/confirm"
	"github.com/callgate/callgate/internal/wire"
	"github.com/callgate/callgate/rules"
)

// CardJudge returns a function that reports whether the policy of now still lets
// a card run. The card's session may be gone, so it goes by pinned definitions.
// Where it cannot tell it says yes: the call is judged again before it is sent.
func (f *Firewall) CardJudge(ctx context.Context) func(*confirm.Card, *rules.Caller, *rules.Upstream) bool {
	policy := f.Policy()
	type listKey struct {
		upstream string
		list     *listKind
	}
	catalogs := map[listKey]*catalog{}
	pinned := func(card *confirm.Card) *entry {
		key := listKey{card.Upstream, toolList}
		if card.Kind == classify.Prompt {
			key.list = promptList
		}
		if catalogs[key] == nil {
			definitions, _ := f.Pins().Definitions(ctx, key.upstream, key.list.noun)
			pages := []page{{result: wire.EmptyObject.With(key.list.member, wire.Array(definitions...))}}
			catalogs[key] = newCatalog(key.list, pages, policy.Classifier())
		}
		return catalogs[key].entries[card.Name]
	}
	return func(card *confirm.Card, caller *rules.Caller, config *rules.Upstream) bool {
		resolved, err := f.Resolver.Resolve(ctx, policy, card.Upstream, config, caller.Context)
		if err != nil || resolved.Digest != card.UpstreamDigest {
			return true
		}
		c := &conn{firewall: f, key: connKey{upstream: card.Upstream}, config: config, resolved: resolved}
		j := judge{conn: c, caller: caller, policy: policy, now: time.Now()}
		var e *entry
		if card.Kind == classify.Resource {
			e = j.resource(card.Name, nil)
		} else if e = pinned(card); e == nil {
			return j.reaches()
		}
		facts := j.facts(e.Item, nil)
		facts.Args = card.Args
		decision := policy.Decide(&facts)
		return card.Covers(&decision)
	}
}
