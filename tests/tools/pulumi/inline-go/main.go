// An inline Go program, whose explicit provider's configuration travels as structures.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/pulumi/pulumi/sdk/v3/go/auto"
	"github.com/pulumi/pulumi/sdk/v3/go/pulumi"
)

type command struct {
	pulumi.CustomResourceState
	Stdout pulumi.StringOutput `pulumi:"stdout"`
}

func program(ctx *pulumi.Context) error {
	var provider struct{ pulumi.ProviderResourceState }
	config := pulumi.Map{"environment": pulumi.Map{"REGION": pulumi.String("explicit")}, "timeout": pulumi.Int(60)}
	if err := ctx.RegisterResource("pulumi:providers:wasmcmd", "own", config, &provider); err != nil {
		return err
	}
	for name, options := range map[string][]pulumi.ResourceOption{"explicit": {pulumi.Provider(&provider)}, "default": nil} {
		var region command
		inputs := pulumi.Map{"create": pulumi.String("echo $REGION")}
		if err := ctx.RegisterResource("wasmcmd:local:Command", name, inputs, &region, options...); err != nil {
			return err
		}
		ctx.Export(name, region.Stdout)
	}
	return nil
}

func main() {
	ctx := context.Background()
	stack, err := auto.UpsertStackInlineSource(ctx, "dev", "inline", program)
	if err == nil {
		err = stack.SetConfig(ctx, "wasmcmd:environment", auto.ConfigValue{Value: `{"REGION": "stack"}`})
	}
	if err != nil {
		log.Fatal(err)
	}
	result, err := stack.Up(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Outputs["explicit"].Value, result.Outputs["default"].Value)
}
