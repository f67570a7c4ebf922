package classify

import (
	"slices"
	"strings"
)

// publishedFields returns the fields whose published data the words name.
func (m meaning) publishedFields() (fields tag) {
	if m.cued(cueMarket) {
		fields |= tagFinance | tagTaxContracts // options and blockchains have contracts
	}
	if m.cued(cueResearch) {
		fields |= tagHealth
	}
	if m.cued(cueLaw) {
		fields |= tagTaxContracts | tagFinance
	}
	return fields
}

// readsPublished tells a stock's dividends from those paid into an account. A word
// excuses only its own field: a "benchmark" does not make glucose readings public.
func (e *evidence) readsPublished() bool {
	subject := e.name.meaning().with(e.summary.meaning())
	for _, p := range e.params {
		if p.top && (e.selects(p) || p.isID() && p.words.cued(cueOwned|cueDealing)) {
			subject = subject.with(p.words.meaning())
		}
	}
	published := subject.publishedFields() | e.publishedTopics()
	// Who owns a stock or a coin is published; who has a role is not.
	if t, _ := e.mentions(tagPermissions); t.text == "ownership" && subject.cued(cueMarket) {
		published |= tagPermissions
	}
	// A food's nutrients are the same on any day; those of a diary are not.
	dated := e.param(func(p *param) bool { return p.top && p.words.cued(cuePeriod) }) != nil
	if subject.cued(cueDiary) || dated && !subject.cued(cueResearch) {
		published &^= tagHealth
	}
	return published != 0 && !subject.cued(cueOwned|cueMine) && !subject.is(sensitive&^published) && !e.addsPublished() &&
		(!subject.cued(cueDealing) || e.namesPublicRecord(subject))
}

// publishedTopics returns the fields that weaker words show to be published. Such a word
// must be in the name, and nothing else there may be private: "search_drugs", but not
// "get_drug_allergies", nor a list of medications that speaks of drugs.
func (e *evidence) publishedTopics() (fields tag) {
	const weak = cueMarketTopic | cueResearchTopic | cueLawTopic
	name := e.afterVerb()
	private := func(t term) bool {
		return t.is(sensitive|tagMoney) && !t.cued(weak|cueDealing)
	}
	picksRecord := func(p *param) bool {
		return p.isID() && !p.words.cued(weak) && len(p.words) > 1
	}
	head := e.head()
	fieldObject := head.objects != 0 && !head.isDatum() && !head.cued(weak|cueDealing)
	if slices.ContainsFunc(name, private) || fieldObject || e.needs(picksRecord) {
		return 0
	}
	if e.name.cued(cueMarketTopic) || e.summary.cued(cueChain) && e.needs(func(p *param) bool { return p.head().text == "address" }) {
		fields |= tagFinance | tagTaxContracts
	}
	if e.name.cued(cueResearchTopic) {
		fields |= tagHealth
	}
	if e.name.cued(cueLawTopic) {
		fields |= tagTaxContracts
	}
	return fields
}

// namesPublicRecord reports whether the dealings that a tool reads are in a public record:
// a chain's, known by a hash, a block or an address, or a company's insiders'.
func (e *evidence) namesPublicRecord(subject meaning) bool {
	onChain := func(p *param) bool {
		return p.words.cued(cueRecord) || p.head().text == "address" && subject.cued(cueChain)
	}
	return e.needs(onChain) || subject.cued(cueFiled) && e.param(func(p *param) bool { return e.selects(p) && p.words.cued(cueListed) }) != nil
}

// selects reports whether the argument says what to read. Some libraries mark none as
// required, so a leading "stock_code" counts too.
func (e *evidence) selects(p *param) bool {
	return p.required || p == e.params[0] && p.words.cued(cueListed) && strings.HasSuffix(p.head().text, "_code")
}

// addsPublished reports whether published data is only an extra, as in "loans with their interest rate".
func (e *evidence) addsPublished() bool {
	at := slices.IndexFunc(e.summary, func(t term) bool { return t.is(tagHolds) && t.is(tagPreposition) })
	return at > 0 && e.publishedTopics() == 0 && e.name.meaning().with(e.summary[:at].meaning()).publishedFields() == 0 &&
		!e.needs(func(p *param) bool { return p.words.meaning().publishedFields() != 0 })
}

// mentionsOwner reports whether anything ties the tool to a person or an account.
func (e *evidence) mentionsOwner() bool {
	const owner = cueOwned | cueMine | cueDealing
	return e.name.cued(owner) || e.summary.cued(owner) || e.param(func(p *param) bool { return p.top && p.words.cued(owner) }) != nil
}

// published returns the fields in which the tool speaks of public data.
func (e *evidence) published() tag {
	if e.computes() {
		return tagFinance | tagHealth | tagTaxContracts
	}
	return e.name.meaning().with(e.summary.meaning()).publishedFields() | e.publishedTopics()
}
