package classify

import (
	"fmt"
	"strings"
	"testing"

	"github.com/callgate/callgate/internal/wire"
)

func toolWithArguments(t testing.TB, n int) wire.Value {
	properties := make([]string, n)
	for i := range properties {
		properties[i] = fmt.Sprintf(`"a%d":{}`, i)
	}
	return parse(t, `{"name":"get_shelf","inputSchema":{"properties":{`+strings.Join(properties, ",")+`}}}`)
}

func TestManyArgumentsKeepTheVerdict(t *testing.T) {
	if it := judgeOne(toolWithArguments(t, 100_000)); it.Risk != RiskLow {
		t.Errorf("got %s", brief(&it.Verdict))
	}
}

// BenchmarkManyArguments shows how the cost of one argument grows with their number.
// Comparing each with each other would make it a hundred times as high at the larger size.
func BenchmarkManyArguments(b *testing.B) {
	for _, n := range []int{1000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			definition := toolWithArguments(b, n)
			for b.Loop() {
				judgeOne(definition)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N)/float64(n), "ns/argument")
		})
	}
}
