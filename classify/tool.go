package classify

import (
	"fmt"
	"slices"
)

// judge gives the verdict on a tool that does what the verb says.
func (e *evidence) judge(d deed) Verdict {
	v := Verdict{OpenHint: e.hints.open}
	e.judgeEffect(&v, d)
	e.judgeProgram(&v, d)
	// Secrets come first: a warning that a read also writes must not bring one back.
	if !e.judgeSecret(&v) {
		e.judgeSideEffects(&v, d)
		e.judgeSubject(&v)
	}
	e.judgeReach(&v)
	if v.OpenHint {
		v.because("the server declares it open-world")
	}
	if !e.complete && v.Risk <= RiskMedium && v.Class != ClassForbidden {
		v.Class, v.Risk = ClassUnknown, RiskUnknown
		v.because("its schema is too tangled to read in full")
	}
	if v.Risk == RiskLow && e.isUnreadable() {
		if v.Risk = RiskUnknown; v.Class == ClassInternal {
			v.Class = ClassUnknown
		}
		v.because("neither its name nor its description says what it returns")
	}
	return v
}

func (v *Verdict) because(format string, args ...any) {
	v.Reasons = append(v.Reasons, fmt.Sprintf(format, args...))
}

// does sets the effect and risk, and what follows from them.
func (v *Verdict) does(effect Effect, risk Risk) {
	v.Effect, v.Risk, v.Class, v.Reversibility = effect, risk, ClassInternal, ReversibilityUnknown
	switch {
	case risk <= RiskMedium:
		v.Reversibility = Reversible
	case risk == RiskForbidden:
		v.Class = ClassForbidden
	case risk == RiskCritical:
		v.Class = ClassCritical
	}
	if effect == EffectDestroy || effect == EffectSend || effect == EffectPay || effect == EffectSecret {
		v.Reversibility = Irreversible
	}
	v.Shared = v.Shared || effect == EffectSend
}

func (e *evidence) judgeEffect(v *Verdict, d deed) {
	says := func(meaning string) { v.because("its %s says %s: it %s", d.source, d.quoted(), meaning) }
	switch rank := d.rank(); {
	case rank == tagDestroy:
		v.does(EffectDestroy, RiskCritical)
		v.Areas |= AreaBulkDelete
		says("deletes")
	case rank == tagPay:
		v.does(EffectPay, RiskCritical)
		v.Areas |= AreaFinance
		says("moves money or assets")
	case rank == tagGrant:
		v.does(EffectGrant, RiskCritical)
		v.Areas |= AreaPermissions
		says("changes who has access")
	case rank == tagSend:
		v.does(EffectSend, RiskCritical)
		says("communicates to others")
	case rank == tagRun:
		v.does(EffectExec, RiskHigh)
		says("starts something")
		e.judgeObject(v)
	case rank&anyWrite != 0:
		v.does(EffectWrite, RiskHigh)
		says("changes state")
		if !e.judgeObject(v) && rank != tagDisrupt {
			e.judgeNarrowWrite(v, rank)
		}
	case d.selfContained:
		v.does(EffectRead, RiskLow)
		v.because("it builds its result from what the caller supplies, and takes no object to change")
	case rank == tagRead && d.source == "":
		v.does(EffectRead, RiskLow)
		v.because("it has no verb, and the name or arguments of a report: it reads")
	case rank == tagRead:
		v.does(EffectRead, RiskLow)
		says("reads")
	case e.hints.readOnly && (rank == tagProduce || rank == 0 && e.description.has(tagRead|tagReport) || e.name.has(tagReport)):
		v.does(EffectRead, RiskLow)
		v.because("the server declares it read-only, and its wording agrees")
	case rank == 0 && e.hints.readOnly && e.takesOnlyFigures():
		v.does(EffectRead, RiskLow)
		v.because("the server declares it read-only, and it takes nothing but figures")
	case rank == tagProduce && e.returnsResult(d):
		v.does(EffectRead, RiskLow)
		says("returns a result, and names no change")
	case rank == tagProduce && d.is(tagPure) && !e.description.hasPlainWrite() && !e.name.has(tagSignificant|tagMoney|tagAccount) &&
		e.param(func(p *param) bool { return p.namesObject() || p.words.last().text == "amount" }) == nil && !e.leavesSomething():
		v.does(EffectRead, RiskLow)
		says("computes, and takes no object to change")
	default:
		v.because("nothing in its definition says what it does")
	}
}

// returnsResult reports whether a verb such as "export" only returns something.
// Nearly every tool says what it returns, so for a verb that may as well act, as
// "open" and "resolve" may, the first sentence or the name must say so.
func (e *evidence) returnsResult(d deed) bool {
	// To format or convert a file is to rewrite it, or to write another.
	if e.description.hasPlainWrite() || !d.is(tagVague) && e.needs(func(p *param) bool { return p.role()&rolePath != 0 }) {
		return false
	}
	if e.exportsEverything() {
		return false
	}
	// To "load" or "open" something is to hand it back only if it comes from somewhere.
	handsBack := d.is(tagPure) || !d.is(tagVague) || slices.ContainsFunc(e.summary, func(t term) bool { return t.text == "from" })
	if e.name.has(tagProduce) && handsBack && e.namesArtifact() && !e.leavesSomething() {
		return true
	}
	if d.is(tagVague) {
		return e.head().is(tagReport) || e.summary.has(tagRead) && e.param((*param).namesObject) == nil
	}
	return e.description.has(tagRead)
}

// exportsEverything reports whether a whole collection, table or workspace is handed out.
func (e *evidence) exportsEverything() bool {
	whole := func(t term) bool { return t.is(tagBulk|tagDatabase) || t.cued(cueWhole) }
	return e.name.has(tagOutput) &&
		(slices.ContainsFunc(slices.Concat(e.name, e.summary.object()), whole) || e.needs(func(p *param) bool { return whole(p.words.last()) }))
}

// takesOnlyFigures reports whether all that a tool needs is numbers, or structures of them.
func (e *evidence) takesOnlyFigures() bool {
	return e.needs(func(p *param) bool { return p.scalar && !p.flag }) &&
		e.param(func(p *param) bool { return p.required && p.free() || p.namesObject() }) == nil
}

// namesArtifact reports whether the name ends in something that is handed back,
// as "generate_snippet" and "export_page_as_html" do.
func (e *evidence) namesArtifact() bool {
	return e.name.last().is(tagReport|tagCode|tagURL) || e.name.last().cued(cueArtifact)
}

// leavesSomething reports whether what a tool produces is stored somewhere, opens
// access to something, or is a model's paid work.
func (e *evidence) leavesSomething() bool {
	about := slices.Concat(e.name, e.summary)
	generates := slices.ContainsFunc(e.name, func(t term) bool { return t.cued(cueIssue) })
	return e.namesDestination() || e.param(func(p *param) bool { return p.role()&roleOutput != 0 || p.isPrompt() }) != nil ||
		generates && (about.cued(cueLasting) || e.summary.object().has(tagFile)) ||
		e.name.last().is(tagURL) && about.has(tagPublic|anyWrite)
}

// hasPlainWrite reports whether some word can only be a verb that changes state.
func (p phrase) hasPlainWrite() bool {
	return slices.ContainsFunc(p, func(t term) bool { return t.is(anyWrite) && !t.is(tagNoun) })
}

// judgeObject raises a change by what it acts on, and reports whether it found anything.
func (e *evidence) judgeObject(v *Verdict) bool {
	object := e.name.object()
	recipient := e.param(func(p *param) bool { return p.isRecipient() && !p.head().is(tagCorrespondence) })
	if t, ok := object.find(tagMoney); ok {
		v.does(EffectPay, RiskCritical)
		v.Areas |= AreaFinance
		v.because("it acts on %s, which moves money", t.quoted())
	} else if t, ok := object.find(tagPermissions | tagSecret | tagCredentials); ok || e.head().is(tagAccount) {
		if !ok {
			t = e.head()
		}
		v.does(EffectGrant, RiskCritical)
		v.Areas |= AreaPermissions
		v.because("it acts on %s, which decides who has access", t.quoted())
	} else if recipient != nil && recipient.required && !recipient.isID() && e.head().is(tagCorrespondence) && !object.has(tagOwn) {
		// Whatever the verb, mail with an address goes out, unless it is a draft.
		v.does(EffectSend, RiskCritical)
		v.because("it addresses %s to someone", e.head().quoted())
	} else if t, ok := object.find(tagShared); ok {
		v.Shared = true
		v.because("other people can read the %s that it writes", t.quoted())
	} else if recipient != nil {
		v.Shared = true
		v.because("%q names people who may be told", recipient.name)
	} else if t, ok := object.find(tagBulk); ok {
		v.Areas |= AreaBulkDelete
		v.because("its name says %s: it acts on many objects", t.quoted())
	} else if t, ok := object.find(tagSignificant); ok {
		v.because("it acts on %s, which other things depend on", t.quoted())
	} else {
		return false
	}
	return true
}

// head returns the last word of the name that is not its verb. That of
// "add_member_to_board" is the member.
func (e *evidence) head() term {
	object := e.name.object()
	if i := slices.IndexFunc(object, func(t term) bool { return t.is(tagTo) }); i > 1 && object[:i-1].has(anyWrite) {
		return object[i-1]
	}
	if last := object.last(); len(object) > 1 && last.is(anyVerb) && !last.inflected &&
		(!last.is(tagNoun) || !object[:len(object)-1].has(anyVerb)) {
		object = object[:len(object)-1]
	}
	return object.last()
}

// judgeNarrowWrite lowers a change to medium risk, if there is evidence that it
// is small and can be taken back. "Create" alone is none, since it may create a
// server; nor is a hint that nothing is destroyed, which is true of a booking.
func (e *evidence) judgeNarrowWrite(v *Verdict, verb tag) {
	widens := func(p *param) bool {
		r := p.role()
		return p.top && (p.words.has(tagPermissions|tagSecret|tagMoney|tagPublic) || r&roleProgram != 0 ||
			p.required && (r&roleURL != 0 || r&rolePath != 0 && !e.name.has(tagFolder)))
	}
	overwrites := slices.ContainsFunc(e.description, func(t term) bool { return t.is(tagDestroy|tagDisplace) && t.is(tagDisrupt|tagDestroy) })
	spreads := e.summary.has(tagShared|tagSend|tagSignificant|tagMoney|tagPermissions|tagPublic) ||
		slices.ContainsFunc(e.description, func(t term) bool { return t.is(tagSend|tagPay|tagGrant) && !t.is(tagNoun) })
	head := e.head()
	if verb == tagChange || !head.is(tagOwn) || e.param(widens) != nil || overwrites || spreads || e.name.has(tagCode) || e.theme&tagSecret != 0 {
		return
	}
	// A "record" may be a table's or the DNS's, and a "card" a board's or a bank's.
	agrees := func(t term) bool { return t.is(tagOwn) && !t.is(tagGeneric) }
	if head.is(tagGeneric) && !e.hints.additive && !slices.ContainsFunc(slices.Concat(e.name, e.summary), agrees) &&
		e.param(func(p *param) bool { return p.top && slices.ContainsFunc(p.words, agrees) }) == nil {
		return
	}
	v.because("a change to %s is narrow and can be taken back", head.quoted())
	v.does(EffectWrite, RiskMedium)
}

// judgeSideEffects tightens a verdict by the server's own warnings, and by what
// a tool that seems to read does besides.
func (e *evidence) judgeSideEffects(v *Verdict, d deed) {
	reads := v.Effect == EffectRead
	output := e.param(func(p *param) bool { return p.required && p.role()&roleOutput != 0 })
	replacement := e.param(func(p *param) bool { return p.required && p.isReplacement() })
	copied := e.param(func(p *param) bool {
		return p.required && p.top && p.words.last().cued(cueCopied) && p.words.has(tagCorrespondence)
	})
	also, admits := sideEffect(e.description)
	switch {
	case reads && output != nil:
		v.because("it writes to the file that %q names", output.name)
	case reads && replacement != nil && e.param((*param).namesObject) != nil && e.name.has(anyWrite) && !e.hints.readOnly:
		v.because("it puts %q in the place of something", replacement.name)
	case reads && copied != nil:
		v.because("it mails its result to %q", copied.name)
	case e.hints.destructive && v.Risk < RiskHigh:
		v.because("the server declares it destructive")
	case reads && e.hints.writes:
		v.because("the server declares that it is not read-only, and nothing says what it changes")
	case reads && admits && !e.hints.readOnly && d.source != "action" && !d.selfContained:
		v.because("its description also says %s", also.quoted())
	default:
		return
	}
	v.does(EffectWrite, RiskHigh)
}
