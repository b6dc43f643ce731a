package template_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/template"
)

const (
	depot = `{"id":9007199254740993,"none":null,"trap":"input.id","order":{"MAP()":"{{input.id}}"},"crates":[` +
		`{"fruit":"pear","kg":12.50,"bay":2,"marks":["a","b"]},{"fruit":"fig","kg":3,"bay":1,"marks":[],"cold":true},{"fruit":"lime","kg":12.5,"bay":1,"marks":["c"]}]}`
	earlier = `{"Weigh and sort":{"tare":0.25,"unit":"kg"},"item":"a step"}`
)

func evaluate(t *testing.T, mapper, input string) (*templatev1.EvaluateResponse, error) {
	clean, err := exactjson.Clean(mapper)
	require.NoError(t, err, mapper)
	return template.New().Evaluate(t.Context(), &templatev1.EvaluateRequest{Mapper: clean, Input: input, Steps: earlier})
}

var mappers = map[string]string{
	`"input.id + 1"`: `9007199254740994`,
	`{"z":[1.50,true,null,{}],"a":"'text'","MAP":"Weigh and sort.tare"}`:                                                       `{"z":[1.50,true,null,{}],"a":"text","MAP":0.25}`,
	`["input.trap",{"EVAL()":{"expression":"input.trap"}},"input.order"]`:                                                      `["input.id","input.id",{"MAP()":"{{input.id}}"}]`,
	`{"MAP()":{"items":"input.crates","converter":["loop.index0","loop.index1","item.kg - t"],"context":{"t":"0.25"}}}`:        `[[0,1,12.25],[1,2,2.75],[2,3,12.25]]`,
	`[{"MAP()":{"items":[1],"converter":["item","steps.item"]}},"item"]`:                                                       `[[[1,"a step"]],"a step"]`,
	`{"MAP()":{"items":[1,2],"converter":[{"MAP()":{"items":[5],"context":{"n":"item"},"converter":"n * item"}},"item"]}}`:     `[[[5],1],[[10],2]]`,
	`{"MAP()":{"items":{"FILTER()":{"items":"input.crates","condition":"item.cold"}},"converter":"item.fruit"}}`:               `["fig"]`,
	`{"FILTER()":{"items":["input.gone",0,"''",null,false,{},[],"input.id"]}}`:                                                 `[9007199254740993]`,
	`{"COALESCE()":{"items":["input.gone","input.none","'x'","1 / 0"]}}`:                                                       `"x"`,
	`[{"COALESCE()":{"items":[null,0],"condition":"item != null"}},{"COALESCE()":{"items":"[]"}}]`:                             `[0,null]`,
	`{"MAP()":{"items":{"SORT()":{"items":"input.crates","key":"item.kg","desc":true}},"converter":"item.fruit"}}`:             `["pear","lime","fig"]`,
	`{"MAP()":{"items":{"SORT()":{"items":"input.crates","key":["item.bay","-item.kg"]}},"converter":"item.fruit"}}`:           `["lime","fig","pear"]`,
	`{"SORT()":{"items":[9007199254740993,10,9007199254740992,9.0]}}`:                                                          `[9.0,10,9007199254740992,9007199254740993]`,
	`[{"CONDITIONAL()":{"condition":"input.gone","on_pass":"1 / 0","on_fail":false}},{"CONDITIONAL()":{"condition":"1"}}]`:     `[false,null]`,
	`{"CONDITIONAL()":{"context":{"x":"input.gone"},"condition":"true or x","on_pass":"x ?? 1"}}`:                              `1`,
	`{"MAP()":{"items":[1,"'a()'",3],"converter":{"LOOKUP()":{"key":"item","mapping":{"1":"'one'","a()":2},"default":null}}}}`: `["one",2,null]`,
	`{"MERGE()":["Weigh and sort",{"CONDITIONAL()":{"condition":false}},{"new":1,"tare":0}]}`:                                  `{"tare":0,"unit":"kg","new":1}`,
	`{"CONCAT()":{"items":{"FLATTEN()":["input.crates.0.marks",1.50,[]]},"separator":" + "}}`:                                  `"a + b + 1.50"`,
	`{"EVAL()":{"expression":"a * b","args":{"a":2,"b":"Weigh and sort.tare"}}}`:                                               `0.50`,
	`{"RENDER()":{"template":"{{#each all}}{{fruit}}{{u}} {{/each}}{{input.trap}}","args":{"all":"input.crates","u":"'!'"}}}`:  `"pear! fig! lime! input.id"`,
	`{"STRIP_HTML()":"'<i>ripe</i> &lt;3'"}`:                                                                                   `"ripe <3"`,
}

func TestMappers(t *testing.T) {
	for mapper, want := range mappers {
		response, err := evaluate(t, mapper, depot)
		assert.NoError(t, err, mapper)
		assert.Equal(t, want, response.GetValue(), mapper)
	}
}

func TestWhatIsMissingIsNeverNull(t *testing.T) {
	for mapper, want := range map[string]string{
		`{"a":" input.gone ","b":["nope","input.gone"]}`:                                   `input.gone|nope`,
		`{"MAP()":{"items":"input.crates","converter":{"c":"item.cold"}}}`:                 `item.cold`,
		`{"MAP()":{"items":"input.gone","converter":1}}`:                                   `input.gone`,
		`{"FILTER()":{"items":"input.crates","condition":"item.gone > 1"}}`:                `item.gone > 1`,
		`{"FILTER()":{"items":["input.gone"],"condition":true}}`:                           `input.gone`,
		`{"COALESCE()":{"items":["input.gone + 1",2]}}`:                                    `input.gone + 1`,
		`{"SORT()":{"items":"input.crates","key":"item.cold"}}`:                            `item.cold`,
		`{"SORT()":{"items":["input.gone",1],"desc":"input.gone > 1"}}`:                    `input.gone|input.gone > 1`,
		`{"CONDITIONAL()":{"condition":"input.gone != 0","on_pass":true,"on_fail":false}}`: `input.gone != 0`,
		`{"LOOKUP()":{"key":"input.gone","mapping":{},"default":1}}`:                       `input.gone`,
		`{"MERGE()":[{"RENDER()":{"template":"{{x}}","args":{"x":"input.gone"}}}]}`:        `x`,
	} {
		response, err := evaluate(t, mapper, depot)
		assert.NoError(t, err, mapper)
		assert.Empty(t, response.GetValue(), mapper)
		assert.Equal(t, want, strings.Join(response.GetUnresolved(), "|"), mapper)
	}
}

func TestFaultsNameTheirPlace(t *testing.T) {
	for mapper, want := range map[string]string{
		`{"r":{"MAP()":{"items":[1,"'x'"],"converter":["1 + item * 2"]}}}`: `mapper: r["MAP()"].converter[0]: * cannot take the text "x" and the number 2, ` +
			`for the item at index 1 (at 1:5 of the expression)`,
		`{"MAP()":{"items":"input.id","converter":1}}`: `["MAP()"].items: expected a list, found the number`,
		`{"SORT()":{"items":[1,"'a'"],"key":"item"}}`:  `["SORT()"].key: cannot put the number 1 and the text "a" in order`,
		`{"MERGE()":[1]}`:                                           `mapper: ["MERGE()"]: expected objects, found the number 1`,
		`{"LOOKUP()":{"key":7,"mapping":{}}}`:                       `the mapping has no key 7`,
		`{"RENDER()":{"template":"a {{1 / 0}}"}}`:                   `.template: division by zero (at 1:5 of the template)`,
		`{"RENDER()":{"template":"{{"}}`:                            `(at 1:3 of the template)`,
		`{"FILTRE()":{}}`:                                           `did you mean "FILTER()"?`,
		`{"MAP()":{"items":[],"convertor":1}}`:                      `did you mean "converter"?`,
		`{"MAP()":{"items":[]}}`:                                    `MAP() needs "converter"`,
		`{"MAP()":[]}`:                                              `takes an object with items and converter`,
		`{"a":1,"MERGE()":[]}`:                                      `the only key`,
		`{"EVAL()":{"expression":"1","args":{"steps":1}}}`:          `args.steps: the name "steps" means something else`,
		`{"MAP()":{"items":[],"converter":1,"context":{"item":1}}}`: `binds "item" itself`,
		`"{{input.id}}"`:                                            `leave out {{ }}`,
		`"Dear {{input.id}}"`:                                       `leave out {{ }}`,
		`"Hello, you!"`:                                             `text needs quotes of its own`,
		`""`:                                                        `text needs quotes of its own`,
	} {
		_, err := evaluate(t, mapper, depot)
		assert.ErrorContains(t, err, want, mapper)
		assert.Equal(t, "mapper", problem.From(err)[0].GetField(), mapper)
	}
}

func TestMappersCannotRunAway(t *testing.T) {
	list := "[" + strings.Repeat("1,", 9999) + "1]"
	for _, converter := range []string{`"input"`, `{"RENDER()":{"template":"{{input}}"}}`, `{"FILTER()":{"items":"input","condition":"input == []"}}`} {
		_, err := evaluate(t, `{"MAP()":{"items":"input","converter":`+converter+`}}`, list)
		assert.Equal(t, runstate.LimitExceeded, problem.Reason(err), converter)
	}
	_, err := evaluate(t, `[["input"]]`, strings.Repeat("[", 127)+strings.Repeat("]", 127))
	assert.Equal(t, runstate.LimitExceeded, problem.Reason(err))
}
