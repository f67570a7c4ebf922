package rules

import (
	"bytes"
	"path"

	"github.com/callgate/callgate/classify"
	"github.com/callgate/callgate/internal/wire"
)

// maxObjectLength bounds the object that the journal records.
const maxObjectLength = 1024

// arguments applies what one call's arguments show. Only a saved copy, for undo,
// makes a call milder; the classifier's findings come last, and only raise it.
func (j *judge) arguments() {
	namesFolder := false
	if j.host != nil && len(j.call.Paths)+len(j.call.URLs) > 0 && j.Action >= Confirm {
		namesFolder = j.protect()
	}
	sweep := j.facts.Item.Sweep(j.Args, j.call.Paths, namesFolder)
	if sweep != nil && j.host.local() && j.Action >= Confirm && !j.ruling.says(waivedNamed, notWaived) && j.maySearch() {
		j.protectContents(sweep)
	}
	j.findSpace()
	j.findObject()
	if len(j.ruling.undo) > 0 {
		j.undo()
	}
	if j.trashes && asksToPurge(j.Args) {
		j.Reversibility = classify.Irreversible
		j.raise(classify.Finding{Risk: classify.RiskCritical, Reason: "an argument asks to delete for good"})
	}
	for _, finding := range j.call.Findings {
		j.raise(finding)
	}
	j.Writes = j.Writes || j.raisedRisk && j.facts.Item.Kind == classify.Tool
}

func (j *judge) raise(f classify.Finding) {
	j.trace("arguments", f.Reason)
	if m := j.ruling; f.OpenWorld {
		switch {
		case m.says(admitted, stripped):
			j.admit()
			return
		case m.says(closedNamed, stripped):
			// The rule vouches for the tool, not for an address that the agent chose.
			f.Risk = max(f.Risk, classify.RiskHigh)
		default:
			j.refuse(BarrierOpenWorld, m.openRule, f.Reason)
		}
	}
	j.Areas |= f.Areas
	j.guarded = j.guarded || needsRole(f.Class)
	if f.Class > j.Class {
		j.Class, j.classRule, j.found = f.Class, nil, f.Reason
	}
	if f.Risk > j.Risk || f.Risk == j.Risk && f.Risk == classify.RiskHigh {
		// An unknown risk is confirmed, so a milder finding must not replace it.
		if j.Risk != classify.RiskUnknown || f.Risk >= classify.RiskHigh {
			j.Risk, j.riskRule, j.found, j.raisedRisk = f.Risk, nil, f.Reason, true
		}
	}
}

// findObject takes the rule's argument, else the one path, else the one id.
func (j *judge) findObject() {
	switch paths := j.call.Paths; {
	case j.ruling.object != "":
		value, _ := argument(j.Args, j.ruling.object)
		j.Object = scalarText(value)
	case len(paths) == 1 && isAbsolute(filePath(paths[0].Value)):
		j.Object = path.Clean(filePath(paths[0].Value))
	case j.facts.Item.Kind == classify.Resource:
		j.Object = normalURI(j.facts.Item.Name)
	default:
		j.Object = scalarText(onlyIdentifier(j.Args, j.Space))
	}
	if len(j.Object) > maxObjectLength {
		j.Object = ""
	}
}

func onlyIdentifier(args wire.Value, space string) (found wire.Value) {
	count := 0
	for member, value := range args.Members() {
		name := member[1 : len(member)-1]
		if string(name) == "id" {
			return value
		}
		for _, suffix := range [...]string{"_id", "Id", "ID", "path", "Path"} {
			if bytes.HasSuffix(name, []byte(suffix)) && (space == "" || scalarText(value) != space) {
				found, count = value, count+1
			}
		}
	}
	if count != 1 {
		return nil
	}
	return found
}
