package classify

import (
	"slices"
	"strings"
)

// isImpersonal reports whether a read holds nobody's data, whatever field its words
// belong to: it looks up what is published, computes from what the caller
// supplies, or describes the server.
func (e *evidence) isImpersonal() bool {
	return (e.readsPublished() || e.verb.selfContained || e.computes() || e.describesItself() || e.isManual()) &&
		!e.name.has(tagSecret|tagCredentials) && !strings.HasPrefix(e.head().text, "key") && !e.description.contents().has(tagSecret) && e.param((*param).reveals) == nil
}

// isManual reports whether the tool explains the server or its field, as "payroll_help" does.
func (e *evidence) isManual() bool {
	last := e.name.object().last()
	return last.cued(cueManual) && (last.text != "about" || !e.name.has(tagRead)) && !e.name.cued(cueOwned|cueMine) && !e.summary.clause().cued(cueMine) &&
		!e.schemasShowData() && !e.needs((*param).isID)
}

// describesItself reports whether the tool is about the server, as "bank_cache_status"
// is. A sensitive word there is the server's name; after a verb, it is what is read.
func (e *evidence) describesItself() bool {
	last := e.name.last()
	itself := last.cued(cueItself) && !last.is(tagSignificant) && last.text != "cache" ||
		len(e.name) > 1 && last.is(tagReport) && e.name[len(e.name)-2].cued(cueItself)
	verb := slices.IndexFunc(e.name, func(t term) bool { return t.is(tagRead) })
	if !itself || verb >= 0 && (e.name[verb:].has(sensitive) || e.summary.object().has(sensitive&^e.name.tags())) || e.summary.contents().has(sensitive) {
		return false
	}
	return (!e.summary.has(tagSecret) || e.summary.first().cued(cueCheck)) && e.needsNothing()
}
