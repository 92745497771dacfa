// Scores two people on the census model: go run ./example [host:port]
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	widedeep "widedeep.example/client"
)

type Person struct {
	Age           int    `widedeep:"age"`
	Education     string `widedeep:"education"`
	MaritalStatus string `widedeep:"marital_status"`
	HoursPerWeek  int    `widedeep:"hours_per_week,omitempty"`
}

func main() {
	target := "localhost:8500"
	if len(os.Args) > 1 {
		target = os.Args[1]
	}
	client, err := widedeep.NewClient(target, "census", widedeep.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	result, err := client.Predict(context.Background(), []Person{
		{Age: 45, Education: "Masters", MaritalStatus: "Married-civ-spouse", HoursPerWeek: 50},
		{Age: 22, Education: "HS-grad", MaritalStatus: "Never-married"},
	})
	if err != nil {
		log.Fatal(err)
	}
	probabilities, err := widedeep.Output[float32](result, "probabilities")
	if err != nil {
		log.Fatal(err)
	}
	for _, row := range probabilities {
		fmt.Printf("P(>50K) = %.4f\n", row[1])
	}
}
