package classify

import (
	"slices"
	"strings"

	"github.com/callgate/callgate/internal/wire"
)

// judgeReach finds tools whose caller can choose an outside destination.
// Shells are found by judgeProgram.
func (e *evidence) judgeReach(v *Verdict) {
	if v.OpenWorld {
		return
	}
	web, onWeb := e.mentions(tagWeb)
	browser, inBrowser := e.name.find(tagBrowser)
	address := e.param(e.choosesAddress(v))
	recipient := e.param(func(p *param) bool { return p.isRecipient() || p.top && p.required && p.describesRecipient() })
	target := e.param(func(p *param) bool {
		return p.top && p.required && p.free() && slices.Contains([]string{"target", "address", "domain", "site"}, p.name)
	})
	takesText := e.param(func(p *param) bool {
		return p.top && p.free() && (p.head().is(tagText) || p.required && !p.namesObject())
	}) != nil
	takesQuery := e.param(func(p *param) bool { return p.top && p.free() && p.head().is(tagText) }) != nil
	for sentence := range e.description.sentences {
		// Whichever comes first: "needs no browser" reaches nothing.
		if t, _ := sentence.find(tagWeb | tagDenies); t.is(tagWeb) && !onWeb && takesQuery && v.Effect != EffectWrite && e.name.has(tagRead|tagProduce) {
			web, onWeb = deed{term: t, source: "description"}, true
		}
	}
	windsDown := !takesText && e.windsDown()
	switch {
	case onWeb && (web.source == "name" || len(e.params) > 0 || e.summary.object().has(tagWeb) && e.name.cued(cueSearch)) && !windsDown:
		v.because("its %s says %s: it reaches the open internet", web.source, web.quoted())
	case inBrowser && !windsDown:
		v.because("its name says %s: it drives a browser", browser.quoted())
	case address != nil:
		v.because("the caller chooses the address in %q", address.name)
	case target != nil && e.name.has(tagRead) && e.name.has(tagOutside):
		v.because("the caller chooses the address in %q", target.name)
	case recipient != nil && (v.Effect == EffectSend || v.Effect == EffectWrite && strings.HasPrefix(e.head().text, "forward")):
		v.because("the caller chooses who receives it, in %q", recipient.name)
	case e.theme&tagWeb != 0 && (v.Risk != RiskLow && len(e.params) > 0 || takesText) && !windsDown && (v.Effect != EffectWrite || !e.head().is(tagReference|tagReport|tagPlain)):
		v.because("the server's other tools reach the open internet, and this one acts or takes free text")
	default:
		withPort := e.param(func(p *param) bool { return p.top && p.name == "port" }) != nil
		// The settings of a connection to test are an object, which has the host in it.
		tries := slices.ContainsFunc(e.summary.clause(), func(t term) bool { return strings.HasSuffix(t.text, "connection") })
		if p := e.param(func(p *param) bool {
			return p.required && (p.mayNameAddress() || tries && p.object) || p.choosesServer(withPort)
		}); p != nil && (v.Risk == RiskLow || v.Risk == RiskMedium) {
			v.Risk = RiskHigh
			v.because("%q can name a host, which the server may reach", p.name)
		}
		return
	}
	v.OpenWorld = true
}

// choosesAddress tests for an argument that is the point of the tool and names
// any address. One that is optional, or only stored, is judged call by call.
func (e *evidence) choosesAddress(v *Verdict) func(*param) bool {
	return func(p *param) bool {
		r := p.role()
		if r&roleURL == 0 || !p.top && !p.required || p.isRoute() {
			return false
		}
		if !p.required {
			return len(p.words) == 1 && r&roleFetched != 0 &&
				(e.summary.object().has(tagURL) && (v.Effect != EffectWrite || e.name.has(tagOutside)) || e.name.has(tagOutside) && p.head().is(tagHost))
		}
		return r&roleFetched != 0 || (e.name.has(tagOutside) || e.takesFromURL()) && p.head().is(tagURL) ||
			v.Effect != EffectWrite && v.Effect != EffectDestroy && p.head().is(tagURL) && len(p.words) == 1
	}
}

// windsDown reports whether the tool only ends something. Closing a browser reaches
// nothing new, but clicking a page's "close" button may.
func (e *evidence) windsDown() bool {
	doesMore := func(t term) bool { return t.is(tagAnd) || t.is(anyWrite) && !t.cued(cueEnding) && !t.is(tagWeb) }
	lead := leadVerb(e.summary, e.verbLast)
	return e.name.cued(cueEnding) && !slices.ContainsFunc(e.name, doesMore) && (lead < 0 || e.summary[lead].is(tagDestroy) || !doesMore(e.summary[lead]))
}

// choosesServer reports whether an optional argument points the whole call at another machine.
func (p *param) choosesServer(withPort bool) bool {
	if !p.top || !p.free() || len(p.words) == 0 {
		return false
	}
	first := p.words[0]
	return withPort && (first.is(tagHost) || first.text == "address") ||
		len(p.words) == 1 && first.cued(cueServer)
}

// takesFromURL reports whether the name or description says "from a URL" or the like.
func (e *evidence) takesFromURL() bool {
	words := slices.Concat(e.name, e.summary)
	for i, t := range words {
		if t.text == "from" && words[i:min(i+5, len(words))].has(tagURL) {
			return true
		}
	}
	return false
}

// isRecipient reports whether the argument holds people's addresses, as opposed
// to the end of a range or an id inside the server's own system.
func (p *param) isRecipient() bool {
	if p.scalar || len(p.choices) > 0 || len(p.words) == 0 {
		return false
	}
	return p.words.last().is(tagRecipient) && (len(p.words) == 1 || !p.words.last().is(tagTo))
}

// describesRecipient reports whether an argument such as "number" is said to be
// a phone number, a mail address or a public handle.
func (p *param) describesRecipient() bool {
	return !p.isID() && !p.head().is(tagText) && len(p.choices) == 0 && (p.name == "number" || p.name == "username" || slices.ContainsFunc(p.about, func(t term) bool {
		return t.is(tagRecipient) && (strings.HasPrefix(t.text, "phone") || strings.HasPrefix(t.text, "email_"))
	}))
}

// App returns the URI of the MCP App that a tool shows, or "".
func (it *Item) App() string {
	meta := it.Definition.Get("_meta")
	for _, uri := range []wire.Value{meta.Get("ui", "resourceUri"), meta.Get("ui/resourceUri"), meta.Get("openai/outputTemplate")} {
		if uri != nil {
			return uri.Str()
		}
	}
	return ""
}

// WithApp returns the item as it is judged given an MCP App's definition or
// contents: the resource's own, or that which a tool's App names. The page talks
// to the domains it declares without passing the firewall, so any such domain
// makes the item open-world. If there is none, the result is the item itself.
func (it *Item) WithApp(app wire.Value) *Item {
	if !DeclaresDomains(app) {
		return it
	}
	opened := func(v Verdict) *Verdict {
		v.OpenWorld, v.Reasons = true, slices.Clip(v.Reasons)
		v.because("its MCP App declares outside domains")
		return &v
	}
	changed := *it
	changed.Verdict, changed.actions = *opened(it.Verdict), map[string]action{}
	for name, a := range it.actions {
		changed.actions[name] = action{opened(*a.verdict), a.removes}
	}
	if it.lowest != nil {
		changed.lowest = opened(*it.lowest)
	}
	changed.listBases()
	return &changed
}

// DeclaresDomains reports whether the _meta of a definition, or of a resource's
// contents, lets an MCP App reach any domain.
func DeclaresDomains(app wire.Value) bool {
	meta := app.Get("_meta")
	for _, policy := range []wire.Value{meta.Get("ui", "csp"), meta.Get("openai/widgetCSP")} {
		for _, domains := range policy.Members() {
			for range domains.Elements() {
				return true
			}
		}
	}
	return false
}
