package classify

import (
	"slices"
	"strings"
)

// An action is one of the things that a multiplexing tool enumerates.
type action struct {
	verdict *Verdict
	removes bool
}

// judgeActions gives each enumerated action its own verdict, and the item the
// worst of them. A mode lowers nothing, nor does an action of a tool whose name
// has a verb of its own: the "check" mode of a delete tool may still delete.
func (e *evidence) judgeActions(it *Item, own deed) {
	selectors := e.selectors()
	named := namedDeed(e.name, deed{})
	neutral := named.tags == 0 || named.is(tagManage)
	if len(selectors) == 0 {
		free := e.param(func(p *param) bool { return p.top && p.required && p.free() && p.role()&roleSelector != 0 })
		if free != nil && neutral && (it.Risk == RiskLow || it.Risk == RiskMedium) {
			it.Verdict = e.judge(deed{})
			it.because("%q can name any action", free.name)
		}
		return
	}
	lowers := neutral && len(selectors) == 1 && !strings.Contains(strings.ToLower(selectors[0].name), "mode")
	whole := it.Verdict
	worst, lowest := &whole, &whole
	actions := map[string]action{}
	onlyReads := whole.Risk == RiskLow && e.offersOnlyViews(selectors)
	for _, p := range selectors {
		for _, choice := range p.choices {
			a := e.judgeAction(choice, p.name)
			if a.verdict.Risk == RiskUnknown && onlyReads && namesView(e.vocabulary.read(choice)) {
				a = action{&whole, false}
			}
			if !lowers && (a.verdict.Risk == RiskUnknown || severity(a.verdict) <= severity(&whole)) {
				a = action{&whole, removes(own)}
			}
			a.verdict.OpenWorld = a.verdict.OpenWorld || whole.OpenWorld
			if len(actions) == 0 || severity(a.verdict) < severity(lowest) {
				lowest = a.verdict
			}
			if severity(a.verdict) > severity(worst) || lowers && len(actions) == 0 && whole.Risk == RiskUnknown && !e.hints.destructive {
				worst = a.verdict
			}
			actions[choice] = a
			it.removes = it.removes || a.removes
		}
	}
	it.Verdict = *worst
	for _, a := range actions {
		it.Areas |= a.verdict.Areas
	}
	if len(selectors) == 1 {
		it.selector, it.actions, it.lowest = selectors[0].name, actions, lowest
	}
}

// offersOnlyViews reports whether nothing in a read's wording or among its actions is a
// change. An action with no verb, such as "top_coins", is then one more view of the data.
func (e *evidence) offersOnlyViews(selectors []*param) bool {
	for _, p := range selectors {
		if slices.ContainsFunc(p.choices, func(choice string) bool { return actionDeed(e.vocabulary.read(choice)).is(anyWrite) }) {
			return false
		}
	}
	return !e.description.hasPlainWrite() && !e.description.has(tagManage) &&
		e.param(func(p *param) bool { return p.isPayload() || p.words.last().cued(cuePayload) }) == nil // even an optional one
}

// namesView reports whether an action can only be the name of some data.
func namesView(action phrase) bool {
	first := action.first()
	return first.isNoVerb() && (first.cued(cueOpener) || action.last().isDatum() || action.last().isPlural())
}

// selectors returns the arguments that enumerate actions. Alternatives in a
// schema may each declare the same one.
func (e *evidence) selectors() []*param {
	var found []*param
	for _, p := range e.params {
		if !p.top || len(p.choices) == 0 || p.role()&roleSelector == 0 {
			continue
		}
		if i := slices.IndexFunc(found, func(q *param) bool { return q.name == p.name }); i >= 0 {
			found[i].choices = append(found[i].choices, p.choices[:min(len(p.choices), maxChoices-len(found[i].choices))]...)
		} else if len(found) < maxSelectors {
			found = append(found, &param{name: p.name, choices: slices.Clone(p.choices)})
		}
	}
	return slices.DeleteFunc(found, func(p *param) bool {
		return !slices.ContainsFunc(p.choices, func(choice string) bool { return actionDeed(e.vocabulary.read(choice)).tags != 0 })
	})
}

const maxSelectors = 4

// judgeAction judges the tool as if the action were part of its name.
func (e *evidence) judgeAction(choice, selector string) action {
	words := e.vocabulary.read(choice)
	d := actionDeed(words)
	d.source = "action"
	narrowed := *e
	narrowed.name = slices.Concat(slices.DeleteFunc(slices.Clone(e.name), func(t term) bool { return t.is(tagManage) }), words)
	// The hints describe the tool's worst action, or its mildest.
	narrowed.hints = hints{open: e.hints.open, destructive: e.hints.destructive && !d.is(tagRead)}
	verdict := narrowed.judge(d)
	verdict.because("that is for %q set to %q", selector, choice)
	return action{&verdict, removes(d)}
}

// actionDeed returns the verb of an action's name.
func actionDeed(words phrase) deed {
	d := namedDeed(words, deed{})
	switch {
	case len(words) == 1 && strings.EqualFold(words[0].text, "post"):
		d.tags = tagDisrupt // the HTTP method
	case d.tags == 0 && words.last().is(tagReport):
		d.term = madeUp(words.last().text, tagRead)
	}
	return d
}

func removes(d deed) bool { return d.is(tagDestroy | tagDisplace) }

// severity orders verdicts by how they are handled. The unknown is confirmed,
// so it ranks above all that runs unattended.
func severity(v *Verdict) int {
	risk := 2 * int(v.Risk)
	if v.Risk == RiskUnknown {
		risk = 2*int(RiskMedium) + 1
	}
	return risk*int(ClassForbidden+1) + int(v.Class)
}
