package classify

import (
	"fmt"
	"slices"
	"strings"
)

// A topic ties a category of words to a sensitive area and the class it brings.
type topic struct {
	tags  tag
	area  Areas
	class Class
	about string
}

var topics = []topic{
	{tagFinance, AreaFinance, ClassSensitive, "finance"},
	{tagHealth, AreaHealth, ClassSensitive, "health"},
	{tagSalary, AreaSalary, ClassSensitive, "salaries"},
	{tagHR, AreaHR, ClassSensitive, "HR files"},
	{tagSecret | tagCredentials, AreaCredentials, ClassSensitive, "credentials"},
	{tagPersonalData, AreaPersonalData, ClassSensitive, "personal data"},
	{tagPermissions, AreaPermissions, ClassConfidential, "permissions"},
	{tagSecurityLogs, AreaSecurityLogs, ClassConfidential, "security logs"},
	{tagCorrespondence, AreaCorrespondence, ClassConfidential, "private correspondence"},
	{tagTaxContracts, AreaTaxContracts, ClassConfidential, "tax data or contracts"},
	{tagPrivate, 0, ClassConfidential, "something marked private"},
	{tagPeople, AreaPersonalData, ClassInternal, "people"},
}

const (
	// These words turn up in passing ("by email", "needs an API key"), so in a
	// description they count only as the verb's object.
	passing = tagCorrespondence | tagPermissions | tagSecret | tagCredentials | tagPrivate | tagPeople
	// These hardly ever do, so they count anywhere in a definition.
	telling = tagHealth | tagSalary | tagPersonalData
	// These count wherever a description says what the result holds.
	inContents = tagSecret | tagCredentials | tagFinance | tagHR | tagSecurityLogs | tagTaxContracts | tagHealth
	sensitive  = passing&^tagPeople | telling | tagFinance | tagHR | tagSecurityLogs | tagTaxContracts
)

// judgeSubject raises the class by what the item is about.
func (e *evidence) judgeSubject(v *Verdict) {
	e.raiseBySubject(v)
	if v.Class == ClassInternal && v.Effect == EffectRead && v.Areas == 0 && e.name.first().is(tagPublic) && !e.name.has(sensitive) {
		v.Class = ClassPublic
		v.because("its name marks it as public")
	}
}

func (e *evidence) raiseBySubject(v *Verdict) {
	if v.Risk == RiskLow {
		if e.isImpersonal() {
			return
		}
		v.raiseBy(e.description.contents(), inContents, "its description of the result")
		e.judgeContainer(v)
	}
	if v.Effect == EffectRead && e.holdsNoRecords() {
		return
	}
	v.raiseBy(e.name.object(), ^tag(0), "its name")
	v.raiseBy(e.name, ^passing, "its name")
	v.raiseBy(e.summary.object(), ^(tagPrivate | tagPeople), "its description")
	v.raiseBy(e.summary, ^passing, "its description")
	v.raiseBy(e.description, telling, "its description")
	e.judgeSchemas(v)
	if head := e.head(); head.is(tagKeeper) && !head.isVault() {
		v.raiseBy(phrase{madeUp(head.text, tagCredentials)}, tagCredentials, "its name")
	} else if noun := e.reportedOn(); noun.is(tagMoney) && v.Class == ClassInternal {
		v.Class, v.Areas = ClassConfidential, v.Areas|AreaFinance
		v.because("its name says %s: it concerns finance", noun.quoted())
	}
	if v.Class == ClassInternal && e.name.has(tagPeople) && e.name.has(tagOutput) && e.name.has(tagProduce) {
		v.Class = ClassConfidential
		v.because("it exports records of people")
	}
	if v.Effect != EffectRead {
		v.raiseTo(e.theme, "the server's other tools are about")
	} else if v.Class < ClassConfidential {
		e.judgeField(v)
	}
}

// reportedOn returns the name's head, or what that is a report on: the order of
// "get_order_details".
func (e *evidence) reportedOn() term {
	if object := e.name.object(); len(object) > 2 && e.head().is(tagReport) && object.last().is(tagReport) {
		return object[len(object)-2]
	}
	return e.head()
}

// judgeSchemas raises the class by the names of arguments and results.
func (e *evidence) judgeSchemas(v *Verdict) {
	for _, p := range e.params {
		among := telling
		if p.top && p.required {
			among = p.counts()
		}
		v.raiseBy(p.words, among, "an argument")
		if p.reveals() {
			v.raiseTo(tagCredentials, fmt.Sprintf("the flag %q makes it return", p.name))
		}
	}
	for _, p := range e.results {
		v.raiseBy(p.words, telling|tagSecret, "its result")
	}
}

// counts returns the categories that say what a tool is about if a required
// argument's name has them.
func (p *param) counts() tag {
	switch {
	case p.head().is(tagText):
		return 0
	case p.isID():
		return ^passing | tagPermissions
	case p.head().is(tagSecret) && !p.signsIn() && !p.head().cued(cueSignIn):
		return ^passing | tagSecret
	}
	return ^passing
}

// judgeContainer raises a read of something that holds whatever was put there,
// such as a configuration or a screen.
func (e *evidence) judgeContainer(v *Verdict) {
	head := e.head()
	holder, holds := e.holder()
	token, holdsToken := e.summary.contents().find(tagKeeper)
	switch {
	case holdsToken && token.text == "token" && !e.signsInWithToken():
		v.raiseTo(tagCredentials, "its result holds a token, which concerns")
	case holds && !e.name.cued(cueCheck|cueParse) && !e.withholdsSecret():
		v.raiseTo(tagCredentials, "what it reads, "+holder.quoted()+", often holds")
	case strings.HasPrefix(head.text, "screen") && (len(e.params) == 0 || e.summary.cued(cueScreen) || e.name.cued(cueScreen)):
		v.raiseTo(tagPersonalData, "it shows a screen, and so any")
	}
}

// signsInWithToken finds "the projects accessible with the token".
func (e *evidence) signsInWithToken() bool {
	at := slices.IndexFunc(e.summary, func(t term) bool { return t.is(tagHolds) })
	return at > 0 && e.summary[at-1].text == "accessible"
}

// holder returns the configuration, or the like, that the name says is read. A list
// of them gives only their names, and that of a theme or a field holds no secret.
func (e *evidence) holder() (term, bool) {
	nouns := slices.DeleteFunc(slices.Clone(e.name.object()), func(t term) bool { return t.is(tagRead | tagBulk) })
	if len(nouns) > 1 && (nouns.last().is(tagGeneric) || nouns.last().text == "section") {
		nouns = nouns[:len(nouns)-1]
	}
	last := nouns.last()
	switch {
	case !last.cued(cueHolder), len(nouns) > 1 && nouns[len(nouns)-2].is(tagPlain|tagReference):
		return term{}, false
	case last.is(tagReference): // "get_connection" with no id is about the server's own
		return last, !last.inflected && e.param((*param).isID) != nil
	}
	return last, !strings.HasSuffix(last.text, "s") || strings.HasPrefix(last.text, "var") || strings.Contains(last.text, "_")
}

// contents returns the words with which a description says what a result
// holds: those after "returns", "including" and the like, unless denied or needed.
func (p phrase) contents() (held phrase) {
	for sentence := range p.sentences {
		start := slices.IndexFunc(sentence, func(t term) bool { return t.is(tagHolds) })
		if sentence.last().text == "included" {
			start = 0
		}
		if start >= 0 && !sentence.has(tagDenies) {
			held = append(held, sentence[start:]...)
		}
	}
	return held
}

// raiseBy applies the topics that the phrase mentions, among the given categories.
func (v *Verdict) raiseBy(p phrase, among tag, where string) {
	found := p.tags() & among
	for _, t := range topics {
		if found&t.tags != 0 && (v.Areas&t.area != t.area || v.Class < t.class && v.Class != ClassUnknown) {
			word, _ := p.find(t.tags & among)
			v.raise(t)
			v.because("%s says %s: it concerns %s", where, word.quoted(), t.about)
		}
	}
}

func (v *Verdict) raise(t topic) {
	v.Areas |= t.area
	if v.Class != ClassUnknown || t.class > ClassInternal {
		v.Class = max(v.Class, t.class)
	}
}
