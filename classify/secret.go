package classify

import (
	"slices"
	"strings"
)

// judgeSecret forbids an item that hands out secrets, and reports whether it did.
func (e *evidence) judgeSecret(v *Verdict) bool {
	changes := v.Effect != EffectRead && v.Effect != EffectDestroy
	if found := v.Risk <= RiskMedium && e.revealsSecret(v) || changes && e.issuesSecret(v); !found {
		return false
	}
	v.does(EffectSecret, RiskForbidden)
	v.Areas |= AreaCredentials
	return true
}

func (t term) isVault() bool { return strings.HasPrefix(t.text, "vault") }

// revealsSecret reports whether the item hands out passwords, keys or a whole
// database, and gives the reason.
func (e *evidence) revealsSecret(v *Verdict) bool {
	if e.withholdsSecret() {
		return false
	}
	head, object := e.head(), e.summary.object()
	if t, ok := e.name.object().find(tagSecret); ok && (head.is(tagSecret|tagGeneric) || !head.is(tagReference|tagReport|tagSignificant)) {
		v.because("its name says %s, which no agent may read", t.quoted())
		return true
	}
	if v.Effect == EffectWrite {
		return false
	}
	if i := slices.IndexFunc(object, func(t term) bool { return t.is(tagSecret) }); i >= 0 && i <= 5 && !object[:i].last().is(tagDenies) &&
		(!object[:i].has(tagReport) || object[i-1].is(tagAnd)) && !object[i:].has(tagReference|tagReport) && !head.is(tagReport|tagReference|tagPeople) {
		v.because("its description says that it returns %s, which no agent may read", object[i].quoted())
		return true
	}
	if held := e.summary.contents(); !head.is(tagReport | tagReference) {
		i := slices.IndexFunc(held, func(t term) bool { return t.is(tagSecret) })
		if i >= 0 && !held[i:].has(tagReference|tagReport) && (!held[0].is(tagPreposition) || held[:i].last().text == "its") {
			v.because("its description says that the result holds %s, which no agent may read", held[i].quoted())
			return true
		}
	}
	if head.is(tagKeeper) && e.param(func(p *param) bool {
		return p.required && p.words.has(tagSecret) && !p.signsIn() && !strings.HasSuffix(p.head().text, head.text)
	}) != nil {
		v.because("it trades a secret for a %s, which no agent may read", head.quoted())
		return true
	}
	if head.is(tagKeeper) && e.summary.has(tagSecret|tagCredentials) {
		v.because("it returns a %s that its description ties to credentials", head.quoted())
		return true
	}
	entry := head.is(tagGeneric) || len(e.name) == 1 && e.summary.has(tagGeneric) ||
		!head.is(^tagOpensPhrase) && object.has(tagGeneric) && slices.ContainsFunc(object, term.isVault)
	if (e.theme|e.devoted)&(tagSecret|tagCredentials) != 0 && entry && e.description.has(tagKeeper|tagSecret) {
		v.because("it reads the entries of a server that keeps credentials")
		return true
	}
	return false
}

// withholdsSecret reports whether a read that concerns secrets says that it does
// not return them, or only checks one. It is then sensitive, not forbidden.
func (e *evidence) withholdsSecret() bool {
	if e.param(func(p *param) bool {
		return p.reveals() || p.flag && slices.ContainsFunc(p.words, func(t term) bool { return t.isValue() || t.text == "metadata" })
	}) != nil {
		return false
	}
	if e.onlyChecks() {
		return true
	}
	if slices.ContainsFunc(e.summary.object(), term.isValue) && !e.summary.has(tagDenies) {
		return false // "Gets a secret's value"
	}
	// That one secret is left out says nothing of another.
	isTheSecret := func(t term) bool {
		return t.root() == e.head().root() || t.isValue() || t.is(tagSecret) && (!e.name.has(tagSecret) || strings.HasPrefix(t.text, "secret"))
	}
	isAnother := func(t term) bool { return t.is(tagSecret) && !isTheSecret(t) }
	for sentence := range e.description.sentences {
		if sentence.cued(cueProviso) {
			continue
		}
		for i, t := range sentence {
			near := sentence[i+1 : min(i+4, len(sentence))]
			if t.text == "metadata" && near.first().text == "only" {
				return true
			}
			if clause := sentence[max(0, i-8) : i+1+len(near)]; (t.text == "not" || t.text == "never") && near.cued(cueDisclosed) &&
				slices.ContainsFunc(clause, isTheSecret) && !slices.ContainsFunc(clause, isAnother) {
				return true
			}
		}
	}
	return false
}

func (t term) isValue() bool { return t.root() == "valu" }

// onlyChecks reports whether the tool tests a secret and does nothing else with it.
// Decoding one that the server keeps would hand it out.
func (e *evidence) onlyChecks() bool {
	alsoReads := func(p phrase) bool {
		for i := 1; i < len(p); i++ {
			if p[i-1].is(tagAnd) && p[i].is(tagRead|tagProduce) && !p[i].cued(cueCheck) && (p[i:].has(tagSecret) || p.last().text == "them") {
				return true
			}
		}
		return false
	}
	decodes := slices.ContainsFunc(e.name, func(t term) bool { return t.cued(cueCheck) && t.is(tagPure) })
	return e.name.cued(cueCheck) && e.summary.cued(cueCheck) && !e.summary.contents().has(tagSecret) && !alsoReads(e.name) && !alsoReads(e.summary) &&
		(!decodes || e.needs(func(p *param) bool { return p.head().is(tagSecret | tagKeeper | tagCredentials) }))
}

// issuesSecret reports whether a change hands out a secret, and gives the reason.
// One that the server makes is of no use unless it is returned; one that the
// caller supplies is only stored.
func (e *evidence) issuesSecret(v *Verdict) bool {
	if t, ok := e.description.returnedSecret(); ok {
		v.because("its description says that it returns %s, which no agent may read", t.quoted())
		return true
	}
	head := e.head()
	// On a blockchain, a new token is a coin.
	secret := head.is(tagSecret) || head.is(tagKeeper) && !head.isVault() && (e.summary.object().has(tagSecret) || (e.shows()|e.published())&tagFinance == 0)
	supplied := e.param(func(p *param) bool {
		if p.object { // it may be inside, unless that only lists what the secret may do
			return p.top && !p.words.has(tagPermissions) && p.name != "scope"
		}
		// A password is traded for a token, and a refresh token for the next.
		isTheSecret := p.head().text == head.text || p.head().is(tagSecret) && !strings.HasSuffix(head.text, "token")
		return p.free() && (isTheSecret || p.head().is(tagGeneric)) && head.text != "refresh_token"
	})
	if !secret || supplied != nil || !e.name.cued(cueIssue) && !e.summary.first().cued(cueIssue) {
		return false
	}
	v.because("it makes a new %s, which no agent may read", head.quoted())
	return true
}

// returnedSecret finds "returns the new password" or "the API key is shown once".
func (p phrase) returnedSecret() (term, bool) {
	for sentence := range p.sentences {
		for i, t := range sentence {
			var near phrase
			switch t.text {
			case "returns", "return", "reveals":
				near = sentence[i:].object()
			case "returned", "shown":
				near = sentence[max(0, i-4):i]
			}
			// "Returns an error if the API key is wrong" returns no key.
			if end := slices.IndexFunc(near, func(t term) bool { return t.text == "if" || t.text == "when" }); end >= 0 {
				near = near[:end]
			}
			at := slices.IndexFunc(near, func(t term) bool { return t.is(tagSecret) })
			if at >= 0 && !sentence[max(0, i-3):].has(tagDenies) && !near[at:].has(tagReference|tagReport) &&
				!slices.ContainsFunc(near[at:min(at+2, len(near))], func(t term) bool { return t.text == "id" || t.text == "name" }) {
				return near[at], true
			}
		}
	}
	return term{}, false
}
